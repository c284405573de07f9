#include <cmath>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/simd/functions.hpp"
#include "backends/cpu/simd/reduction.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {
namespace {

constexpr int kLineFloats = kCacheLine / sizeof(float);

// `value(i, left)` gives the vector from column i.
template <typename Value>
HWY_INLINE void write_row(float* out, int64_t count, bool bypasses_cache, Value value) {
  int64_t i = 0;
  if (bypasses_cache && reinterpret_cast<uintptr_t>(out) % kCacheLine == 0) {
    for (; i + kLineFloats <= count; i += kLineFloats) {
      ASSAY_UNROLL
      for (int lane = 0; lane < kLineFloats; lane += kLanes)
        hn::Stream(value(i + lane, kLanes), Floats(), out + i + lane);
    }
  }
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const Vector first = value(i, kLanes);
    const Vector second = value(i + kLanes, kLanes);
    store(first, out + i);
    store(second, out + i + kLanes);
  }
  for (; i < count; i += kLanes) store(value(i, count - i), out + i, count - i);
}

// The common choices of terms get loops without tests.
enum Terms { kBias = 1, kResidual = 2, kAnyTerms = 7 };

template <int kTerms, typename Activate>
HWY_INLINE void combine_terms(const Combination& combination, Activate activation) {
  const Combination c = combination;  // A copy, which the stores below cannot change.
  const auto has = [](Strided rows, int term) ASSAY_INLINE {
    return kTerms == kAnyTerms ? rows.data != nullptr : (kTerms & term) != 0;
  };
  for (int64_t row = 0; row < c.rows; ++row) {
    write_row(c.out + row * c.out_stride, c.columns, c.bypasses_cache,
              [&](int64_t i, int64_t left) ASSAY_INLINE {
                const auto term = [&](Strided rows)
                                      ASSAY_INLINE { return load(rows.data + row * rows.stride + i, left); };
                Vector value = term(c.value);
                if (has(c.bias, kBias)) value = value + term(c.bias);
                value = activation(value);
                if (has(c.multiplier, 0)) {
                  Vector multiplier = term(c.multiplier);
                  if (c.multiplier_bias.data != nullptr) multiplier = multiplier + term(c.multiplier_bias);
                  value = value * multiplier;
                }
                return has(c.residual, kResidual) ? value + term(c.residual) : value;
              });
  }
}

template <typename Activate>
HWY_NOINLINE void combine_with(const Combination& c, Activate activation) {
  const bool has_bias = c.bias.data != nullptr;
  const bool has_residual = c.residual.data != nullptr;
  if (c.multiplier.data != nullptr || (has_bias && has_residual))
    return combine_terms<kAnyTerms>(c, activation);
  if (has_bias) return combine_terms<kBias>(c, activation);
  has_residual ? combine_terms<kResidual>(c, activation) : combine_terms<0>(c, activation);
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
