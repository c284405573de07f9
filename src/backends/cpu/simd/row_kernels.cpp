#include <cmath>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/simd/functions.hpp"
#include "backends/cpu/simd/reduction.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {
namespace {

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

float sum_of(const float* x, int64_t count) {
  return ordered_sum(
      count, [&](Vector sum, int64_t i, int64_t left) ASSAY_INLINE { return sum + load(x + i, left); });
}

void layer_norm(const float* x, const NormWeights& norm, float* out) {
  const Vector mean = splat(sum_of(x, norm.width) / static_cast<float>(norm.width));
  for_vectors(norm.width,
              [&](int64_t i, int64_t left) ASSAY_INLINE { store(load(x + i, left) - mean, out + i, left); });
  const Vector scale = inverse_rms(out, norm);
  for_vectors(norm.width, [&, gain = norm.gain, bias = norm.bias](int64_t i, int64_t left) ASSAY_INLINE {
    store(hn::MulAdd(load(out + i, left) * scale, load(gain + i, left), load(bias + i, left)), out + i, left);
  });
}

void rotate(const float* x, int64_t distance, const float* table, int64_t pairs, float* out) {
  for_vectors(pairs, [&](int64_t i, int64_t left) ASSAY_INLINE {
    const Vector cosine = load(table + i, left);
    const Vector sine = load(table + pairs + i, left);
    const Vector first = load(x + i, left);
    const Vector second = load(x + distance + i, left);
    store(hn::NegMulAdd(second, sine, first * cosine), out + i, left);
    store(hn::MulAdd(first, sine, second * cosine), out + distance + i, left);
  });
}

void scale(const float* x, float factor, int64_t count, float* out) {
  for_vectors(count, [&](int64_t i, int64_t left)
                         ASSAY_INLINE { store(load(x + i, left) * splat(factor), out + i, left); });
}

void soft_cap(const float* x, float cap, int64_t count, float* out) {
  for_vectors(count, [&](int64_t i, int64_t left) ASSAY_INLINE {
    store(splat(cap) * tanh(load(x + i, left) / splat(cap)), out + i, left);
  });
}

void add_scaled(const float* x, float weight, int64_t count, float* total) {
  for_vectors(count, [&](int64_t i, int64_t left) ASSAY_INLINE {
    store(hn::MulAdd(load(x + i, left), splat(weight), load(total + i, left)), total + i, left);
  });
}

}  // namespace

const RowKernels kRowKernels = {combine, rms_norm, layer_norm, rotate, scale, soft_cap, add_scaled, sum_of};

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
