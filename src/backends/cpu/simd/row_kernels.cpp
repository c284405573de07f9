#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/simd/functions.hpp"
#include "backends/cpu/simd/reduction.hpp"
#include "base/arithmetic.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {
namespace {

// Calls body(i, left) for each vector of a row. `left` is a constant in the main loop, so it has no tests.
template <typename Body>
HWY_INLINE void for_vectors(int64_t count, Body body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, kLanes);
  if (i < count) body(i, count - i);
}

template <typename Activate>
HWY_INLINE void combine_with(const Combination& combination, Activate activation) {
  const Combination c = combination;  // A copy, which the stores below cannot change.
  for (int64_t row = 0; row < c.rows; ++row) {
    for_vectors(c.columns, [&](int64_t i, int64_t left) ASSAY_INLINE {
      const auto term = [&](Strided rows)
                            ASSAY_INLINE { return load(rows.data + row * rows.stride + i, left); };
      Vector value = term(c.value);
      if (c.bias.data != nullptr) value = value + term(c.bias);
      value = activation(value);
      if (c.multiplier.data != nullptr) {
        Vector multiplier = term(c.multiplier);
        if (c.multiplier_bias.data != nullptr) multiplier = multiplier + term(c.multiplier_bias);
        value = value * multiplier;
      }
      if (c.residual.data != nullptr) value = value + term(c.residual);
      store(value, c.out + row * c.out_stride + i, left);
    });
  }
}

template <Activation kKind>
void combine_activated(const Combination& combination) {
  combine_with(combination, [](Vector x) ASSAY_INLINE { return activate<kKind>(x); });
}

void combine(const Combination& combination) {
  if (!combination.activation) return combine_with(combination, [](Vector x) ASSAY_INLINE { return x; });
  switch (*combination.activation) {
    case Activation::relu:
      return combine_activated<Activation::relu>(combination);
    case Activation::silu:
      return combine_activated<Activation::silu>(combination);
    case Activation::gelu_erf:
      return combine_activated<Activation::gelu_erf>(combination);
    case Activation::gelu_tanh:
      return combine_activated<Activation::gelu_tanh>(combination);
  }
}

HWY_INLINE Vector inverse_rms(const float* x, const NormWeights& norm) {
  const float squares = ordered_sum(norm.width, [&](Vector sum, int64_t i, int64_t left) ASSAY_INLINE {
    const Vector value = load(x + i, left);
    return hn::MulAdd(value, value, sum);
  });
  return splat(1 / std::sqrt(squares / static_cast<float>(norm.width) + norm.eps));
}

void rms_norm(const float* x, const NormWeights& norm, float* out) {
  const Vector scale = inverse_rms(x, norm);
  for_vectors(norm.width, [&, gain = norm.gain](int64_t i, int64_t left) ASSAY_INLINE {
    store(load(x + i, left) * scale * load(gain + i, left), out + i, left);
  });
}

void layer_norm(const float* x, const NormWeights& norm, float* out) {
  const float total = ordered_sum(
      norm.width, [&](Vector sum, int64_t i, int64_t left) ASSAY_INLINE { return sum + load(x + i, left); });
  const Vector mean = splat(total / static_cast<float>(norm.width));
  for_vectors(norm.width,
              [&](int64_t i, int64_t left) ASSAY_INLINE { store(load(x + i, left) - mean, out + i, left); });
  const Vector scale = inverse_rms(out, norm);
  for_vectors(norm.width, [&, gain = norm.gain, bias = norm.bias](int64_t i, int64_t left) ASSAY_INLINE {
    store(hn::MulAdd(load(out + i, left) * scale, load(gain + i, left), load(bias + i, left)), out + i, left);
  });
}

void rotate(float* a, float* b, const float* table, int64_t pairs) {
  for_vectors(pairs, [&](int64_t i, int64_t left) ASSAY_INLINE {
    const Vector cosine = load(table + i, left);
    const Vector sine = load(table + pairs + i, left);
    const Vector first = load(a + i, left);
    const Vector second = load(b + i, left);
    store(hn::NegMulAdd(second, sine, first * cosine), a + i, left);
    store(hn::MulAdd(first, sine, second * cosine), b + i, left);
  });
}

void scale(const float* x, float factor, int64_t count, float* out) {
  for_vectors(count, [&](int64_t i, int64_t left)
                         ASSAY_INLINE { store(load(x + i, left) * splat(factor), out + i, left); });
}

HWY_INLINE Vector round_to_bf16(Vector x) {
  const auto bits = bits_of(x);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
  const Vector rounded =
      from_bits(hn::And(bits + hn::Set(Words(), 0x7FFF) + odd, hn::Set(Words(), 0xFFFF0000)));
  return hn::IfThenElse(hn::Eq(x, x), rounded, splat(std::numeric_limits<float>::quiet_NaN()));
}

void round(DType to, const float* x, int64_t count, float* out) {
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

void weigh_scores(float* scores, int begin, int end, Partial partial) {
  // A masked score is overwritten, not scaled, since it may be a NaN. Its weight is then exactly zero.
  constexpr float kMasked = -std::numeric_limits<float>::infinity();
  float* const first = scores + round_down(begin, kReductionLanes);
  float* const last = scores + round_up(end, kReductionLanes);
  std::fill(first, scores + begin, kMasked);
  std::fill(scores + end, last, kMasked);

  // Targets differ on the maximum of a NaN, but its weight is a NaN in any case.
  Vector largest = load(first);
  for (const float* at = first + kLanes; at < last; at += kLanes) largest = hn::Max(largest, load(at));
  largest = hn::MaxOfLanes(Floats(), largest);
  partial.max() = hn::GetLane(largest);
  partial.sum() = ordered_sum(last - first, [&](Vector sum, int64_t i, int64_t /*left*/) ASSAY_INLINE {
    const Vector weights = exp_of_negative(load(first + i) - largest);
    store(weights, first + i);
    return sum + weights;
  });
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

const RowKernels kRowKernels = {combine, rms_norm,      layer_norm,   rotate, scale,
                                round,   narrow_to_f16, weigh_scores, fold};

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
