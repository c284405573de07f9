#include <algorithm>
#include <limits>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/simd/functions.hpp"
#include "backends/cpu/simd/reduction.hpp"
#include "base/arithmetic.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {
namespace {

constexpr float kMasked = -std::numeric_limits<float>::infinity();

// Past the end of the row, lanes are minus infinity.
HWY_INLINE Vector load_scores(const float* from, int64_t left) {
  if (HWY_LIKELY(left >= kLanes)) return load(from);
  return hn::IfThenElse(hn::FirstN(Floats(), left), load(from, left), splat(kMasked));
}

// In every lane. Targets differ on the maximum of a NaN, but its weight is a NaN in any case.
HWY_INLINE Vector largest_of(const float* x, int64_t count) {
  Vector largest[2] = {splat(kMasked), splat(kMasked)};
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    largest[0] = hn::Max(largest[0], hn::Max(load(x + i), load(x + i + kLanes)));
    largest[1] = hn::Max(largest[1], hn::Max(load(x + i + 2 * kLanes), load(x + i + 3 * kLanes)));
  }
  for (; i < count; i += kLanes) largest[0] = hn::Max(largest[0], load_scores(x + i, count - i));
  return hn::MaxOfLanes(Floats(), hn::Max(largest[0], largest[1]));
}

// Stores exp(x - largest), and returns their sum.
HWY_INLINE float exponentiate(const float* x, Vector largest, int64_t count, float* out) {
  constexpr int kCount = kInStep;
  OrderedSum total;
  int64_t done = 0;
  for (; done + kInStep * kLanes <= count; done += kInStep * kLanes) {
    const auto weights = exp_of_negative(ASSAY_EACH(load(x + done + i * kLanes) - largest));
    ASSAY_UNROLL
    for (int v = 0; v < kInStep; ++v) {
      store(weights[v], out + done + v * kLanes);
      total.sums[v % kReductionVectors] = total.sums[v % kReductionVectors] + weights[v];
    }
  }
  return total.finish(done, count, [&](Vector sum, int64_t i, int64_t left) ASSAY_INLINE {
    const Vector weights = exp_of_negative(load_scores(x + i, left) - largest);
    store(weights, out + i, left);
    return sum + weights;
  });
}

void softmax(const float* x, int64_t count, float* out) {
  kRowKernels.scale(out, 1 / exponentiate(x, largest_of(x, count), count, out), count, out);
}

int64_t find_not_below(const float* x, int64_t count, float bound) {
  constexpr int kStride = 4 * kLanes;
  const auto is_below = [&](int64_t i) ASSAY_INLINE { return load(x + i) < splat(bound); };
  int64_t i = 0;
  while (i + kStride <= count &&
         hn::AllTrue(Floats(), hn::And(hn::And(is_below(i), is_below(i + kLanes)),
                                       hn::And(is_below(i + 2 * kLanes), is_below(i + 3 * kLanes))))) {
    i += kStride;
  }
  while (i < count && x[i] < bound) ++i;
  return i;
}

void weigh_scores(float* scores, int begin, int end, Partial partial) {
  // A masked score is overwritten, not scaled, since it may be a NaN. Its weight is then exactly zero.
  float* const first = scores + round_down(begin, kReductionLanes);
  float* const last = scores + round_up(end, kReductionLanes);
  for (float* at = first; at < scores + begin; at += kLanes) {
    store(hn::IfThenElse(hn::FirstN(Floats(), scores + begin - at), splat(kMasked), load(at)), at);
  }
  for (float* at = scores + round_down(end, kLanes); at < last; at += kLanes) {
    store(hn::IfThenElse(hn::FirstN(Floats(), std::max<int64_t>(scores + end - at, 0)), load(at),
                         splat(kMasked)),
          at);
  }

  const Vector largest = largest_of(first, last - first);
  partial.max() = hn::GetLane(largest);
  partial.sum() = exponentiate(first, largest, last - first, first);
}

void fold(Partial total, Partial block) {
  const float largest = std::max(total.max(), block.max());
  const Vector keep = exp_of_negative(splat(total.max() - largest));
  const Vector take = exp_of_negative(splat(block.max() - largest));
  total.max() = largest;
  total.sum() = hn::GetLane(hn::MulAdd(splat(total.sum()), keep, splat(block.sum()) * take));
  for (int64_t i = 0; i < total.width; i += kLanes) {
    store(hn::MulAdd(load(total.data + i), keep, load(block.data + i) * take), total.data + i);
  }
}

}  // namespace

const ScoreKernels kScoreKernels = {softmax, find_not_below, weigh_scores, fold};

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
