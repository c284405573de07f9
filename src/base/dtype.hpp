#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace assay {

// The first three are the float types. q8 (see q8.hpp) is only ever a rounding or the type of a KV cache.
enum class DType { f32, f16, bf16, i32, q8 };

std::string_view name_of(DType type);

// Of an element. That of q8 leaves out the scales.
constexpr int64_t size_of(DType type) {
  return type == DType::q8 ? 1 : type == DType::f16 || type == DType::bf16 ? 2 : 4;
}

// Narrowing rounds to nearest, ties to even, and keeps a NaN a NaN.
constexpr float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
constexpr uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return static_cast<uint16_t>(bits >> 16 | 0x40);
  return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}
float f16_to_float(uint16_t bits);
uint16_t float_to_f16(float value);

// The nearest value that a float `type` holds.
float round_to(DType type, float value);

// Convert between f32 and packed values of a float `type`, which need no alignment.
void widen(DType type, const std::byte* in, std::span<float> out);
void narrow(DType type, std::span<const float> in, std::byte* out);

}  // namespace assay
