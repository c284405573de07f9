#pragma once

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {

inline constexpr int kReductionVectors = kReductionLanes / kLanes;

// Adds the upper half of the lanes to the lower until one is left.
template <typename Tag>
HWY_INLINE float fold_lanes(Tag tag, hn::Vec<Tag> lanes) {
  if constexpr (hn::MaxLanes(Tag()) == 1) {
    return hn::GetLane(lanes);
  } else {
    const hn::Half<decltype(tag)> half;
    return fold_lanes(half, hn::LowerHalf(half, lanes) + hn::UpperHalf(half, lanes));
  }
}

// A sum in the order that kReductionLanes describes.
struct OrderedSum {
  Vector sums[kReductionVectors];

  HWY_INLINE OrderedSum() {
    ASSAY_UNROLL
    for (Vector& sum : sums) sum = zero();
  }

  // Adds the elements [i, count), from a multiple of kReductionLanes, and folds. `add(sums, i, left)` returns
  // `sums` with the elements from i added, of which `left` remain; it must add zero in the lanes past those.
  template <typename Add>
  HWY_INLINE float finish(int64_t i, int64_t count, Add add) {
    for (; i + kReductionLanes <= count; i += kReductionLanes) {
      ASSAY_UNROLL
      for (int v = 0; v < kReductionVectors; ++v) sums[v] = add(sums[v], i + v * kLanes, kLanes);
    }
    ASSAY_UNROLL
    for (int v = 0; v < kReductionVectors; ++v) {
      if (const int64_t at = i + v * kLanes; at < count) sums[v] = add(sums[v], at, count - at);
    }
    ASSAY_UNROLL
    for (int half = kReductionVectors / 2; half > 0; half /= 2) {
      ASSAY_UNROLL
      for (int v = 0; v < half; ++v) sums[v] = sums[v] + sums[v + half];
    }
    return fold_lanes(Floats(), sums[0]);
  }
};

template <typename Add>
HWY_INLINE float ordered_sum(int64_t count, Add add) {
  return OrderedSum().finish(0, count, add);
}

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
