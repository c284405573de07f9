#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/simd/reduction.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {
namespace {

// As base/q8.hpp defines it.
HWY_INLINE void encode_block(const float* x, int64_t count, Q8Block& block) {
  constexpr int kVectors = kQ8Block / kLanes;
  Vector values[kVectors];
  Ints largest_bits = hn::Zero(Integers());
  ASSAY_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    values[v] = v * kLanes < count ? load(x + v * kLanes, count - v * kLanes) : zero();
    largest_bits = hn::Max(largest_bits, hn::BitCast(Integers(), hn::Abs(values[v])));
  }
  const float largest = hn::GetLane(hn::BitCast(Floats(), hn::MaxOfLanes(Integers(), largest_bits)));
  if (!(largest >= kQ8Negligible && std::isfinite(largest))) {
    block = {.scale = largest / kQ8Largest};
    return;
  }
  Vector halves[2] = {zero(), zero()};
  ASSAY_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Ints codes = hn::NearestInt(values[v] * splat(kQ8Largest / largest));
    const hn::Rebind<int8_t, Floats> bytes;
    hn::StoreU(hn::DemoteTo(bytes, codes), bytes, block.codes.data() + v * kLanes);
    halves[2 * v / kVectors] = halves[2 * v / kVectors] + to_floats(codes);
  }
  const float first = fold_lanes(Floats(), halves[0]);
  const float second = fold_lanes(Floats(), halves[1]);
  block.scale = largest / kQ8Largest;
  block.sum = first + second;
  block.half_sums = {first, second};
}

void encode_q8(const float* x, int64_t count, Q8Block* out, int64_t stride) {
  int64_t i = 0;
  for (; i + kQ8Block <= count; i += kQ8Block, out += stride) encode_block(x + i, kQ8Block, *out);
  if (i < count) encode_block(x + i, count - i, *out);
}

void round_to_q8(const float* x, int64_t count, float* out) {
  for (int64_t first = 0; first < count; first += kQ8Block) {
    const int64_t length = std::min<int64_t>(kQ8Block, count - first);
    Q8Block block{};
    encode_q8(x + first, length, &block, 1);
    for_vectors(length, [&](int64_t i, int64_t left) ASSAY_INLINE {
      const Ints codes = load_widened<int8_t>(reinterpret_cast<const std::byte*>(block.codes.data()) + i);
      store(splat(block.scale) * to_floats(codes), out + first + i, left);
    });
  }
}

HWY_INLINE Vector round_to_bf16(Vector x) {
  const auto bits = bits_of(x);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
  const Vector rounded =
      from_bits(hn::And(bits + hn::Set(Words(), 0x7FFF) + odd, hn::Set(Words(), 0xFFFF0000)));
  return hn::IfThenElse(hn::Eq(x, x), rounded, splat(std::numeric_limits<float>::quiet_NaN()));
}

void round(DType to, const float* x, int64_t count, float* out) {
  if (to == DType::q8) return round_to_q8(x, count, out);
  for_vectors(count, [&](int64_t i, int64_t left) ASSAY_INLINE {
    const Vector value = load(x + i, left);
    store(to == DType::bf16 ? round_to_bf16(value) : hn::PromoteTo(Floats(), hn::DemoteTo(Halves(), value)),
          out + i, left);
  });
}

void narrow_to_f16(const float* x, int64_t count, uint16_t* out) {
  for_vectors(count, [&](int64_t i, int64_t left) ASSAY_INLINE {
    hwy::float16_t halves[kLanes];
    hn::StoreU(hn::DemoteTo(Halves(), load(x + i, left)), Halves(), halves);
    std::memcpy(out + i, halves, left * sizeof(uint16_t));
  });
}

}  // namespace

const RoundingKernels kRoundingKernels = {round, narrow_to_f16, encode_q8};

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
