#include "backends/cpu/kernels.hpp"
#include "backends/cpu/simd/instructions.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {
namespace {

template <int kStreams, bool kPrefetch>
void read_streams(const std::byte* data, int64_t bytes, int64_t prefetch_distance) {
  constexpr int kLines = kStreams >= 4 ? 1 : 4 / kStreams;
  const int64_t part = bytes / kStreams;
  for (const std::byte* at = data; at < data + part; at += kLines * kCacheLine) {
    ASSAY_UNROLL
    for (int i = 0; i < kStreams * kLines; ++i) {
      const std::byte* line = at + i / kLines * part + i % kLines * kCacheLine;
      if (kPrefetch) __builtin_prefetch(line + prefetch_distance, 0, 2);
      ASSAY_UNROLL
      for (int lane = 0; lane < kCacheLine / 4; lane += kLanes) {
        Vector value = load(reinterpret_cast<const float*>(line) + lane);
        conceal_vector(value);
      }
    }
  }
}

template <int kStreams = 8>
void read(const std::byte* data, int64_t bytes, int streams, int64_t prefetch_distance) {
  if constexpr (kStreams > 1) {
    if (streams < kStreams) return read<kStreams / 2>(data, bytes, streams, prefetch_distance);
  }
  (prefetch_distance > 0 ? read_streams<kStreams, true> : read_streams<kStreams, false>)(data, bytes,
                                                                                         prefetch_distance);
}

// Runs enough independent chains of one instruction to fill every pipe.
template <typename Lanes, Lanes (*kMultiplyAdd)(Lanes, Lanes, Lanes), int kProductsPerLane>
int64_t saturate(int64_t repeats) {
  constexpr int kChains = HWY_TARGET == HWY_AVX2 ? 12 : 24;
  Lanes factor = hn::BitCast(hn::DFromV<Lanes>(), splat(0.5F));
  Lanes sums[kChains];
  ASSAY_UNROLL
  for (Lanes& sum : sums) sum = factor;
  for (int64_t i = 0; i < repeats; ++i) {
    ASSAY_UNROLL
    for (Lanes& sum : sums) {
      conceal_vector(factor);
      sum = kMultiplyAdd(factor, factor, sum);
      conceal_vector(sum);
    }
  }
  return repeats * kChains * kLanes * kProductsPerLane * 2;
}

HWY_INLINE Vector multiply_add_f32(Vector a, Vector b, Vector sum) { return hn::MulAdd(a, b, sum); }

}  // namespace

const ProbeKernels kProbeKernels = {
    .read = read<>,
    .f32_fma = saturate<Vector, multiply_add_f32, 1>,
    .int8_multiply_add = saturate<Ints, multiply_add_int8, 4>,
#if ASSAY_HAS_BF16_DOT
    .bf16_dot = saturate<Vector, dot_bf16, 2>,
#endif
#if ASSAY_HAS_INT8_DOT
    .int8_dot = saturate<Ints, dot_int8, 4>,
#endif
};

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
