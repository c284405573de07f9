#include "base/small_floats.hpp"

#include <bit>
#include <cmath>
#include <limits>

namespace assay {
namespace {

// f32 and E4M3 have exponent biases of 127 and 7, and 23 and 3 bits of fraction.
constexpr uint32_t kRebias = 120U << 23;
constexpr int kDroppedBits = 20;

}  // namespace

float e4m3_to_float(uint8_t bits) {
  const uint32_t magnitude = bits & 0x7FU;
  if (magnitude == 0x7F) return std::numeric_limits<float>::quiet_NaN();
  const float value = magnitude < 8 ? static_cast<float>(magnitude) * 0x1p-9F
                                    : std::bit_cast<float>((magnitude << kDroppedBits) + kRebias);
  return (bits & 0x80) != 0 ? -value : value;
}

uint8_t float_to_e4m3(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 24 & 0x80;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return static_cast<uint8_t>(sign | 0x7F);
  if (magnitude >= kE4m3Largest) return static_cast<uint8_t>(sign | 0x7E);
  // Floats just above 2^14 are 2^-9 apart, as the subnormal codes are, so this addition does the rounding.
  if (magnitude < 0x1p-6F)
    return static_cast<uint8_t>(sign | (std::bit_cast<uint32_t>(magnitude + 0x1p14F) & 0xF));
  const auto bits = std::bit_cast<uint32_t>(magnitude);
  return static_cast<uint8_t>(sign | (bits - kRebias + 0x7FFFF + (bits >> kDroppedBits & 1)) >> kDroppedBits);
}

float e8m0_to_float(uint8_t bits) {
  if (bits == 0xFF) return std::numeric_limits<float>::quiet_NaN();
  return bits == 0 ? 0x1p-127F : std::bit_cast<float>(uint32_t{bits} << 23);
}

uint8_t float_to_e8m0(float value) { return static_cast<uint8_t>(std::bit_cast<uint32_t>(value) >> 23); }

}  // namespace assay
