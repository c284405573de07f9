#include <cmath>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/simd/functions.hpp"
#include "backends/cpu/simd/reduction.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {
namespace {

// `compute(Several<N>(), first, left)` gives N vectors from the column `first`, of which `left` remain.
template <typename Compute>
HWY_INLINE void write_row(float* out, int64_t count, bool bypasses_cache, Compute compute) {
  const bool streams = bypasses_cache && reinterpret_cast<uintptr_t>(out) % kCacheLine == 0;
  int64_t first = 0;
  for (; first + kInStep * kLanes <= count; first += kInStep * kLanes) {
    const Several<kInStep> values = compute(Several<kInStep>(), first, kLanes);
    if (streams) {
      ASSAY_UNROLL
      for (int i = 0; i < kInStep; ++i) hn::Stream(values[i], Floats(), out + first + i * kLanes);
    } else {
      ASSAY_UNROLL
      for (int i = 0; i < kInStep; ++i) store(values[i], out + first + i * kLanes);
    }
  }
  for (; first < count; first += kLanes)
    store(compute(Several<1>(), first, count - first)[0], out + first, count - first);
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
              [&]<int kCount>(Several<kCount> value, int64_t first, int64_t left) ASSAY_INLINE {
                const auto term = [&](Strided rows, int i) ASSAY_INLINE {
                  return load(rows.data + row * rows.stride + first + i * kLanes, left);
                };
                value = ASSAY_EACH(term(c.value, i));
                if (has(c.bias, kBias)) value = ASSAY_EACH(value[i] + term(c.bias, i));
                value = activation(value);
                if (has(c.multiplier, 0)) {
                  auto multiplier = ASSAY_EACH(term(c.multiplier, i));
                  if (has(c.multiplier_bias, 0))
                    multiplier = ASSAY_EACH(multiplier[i] + term(c.multiplier_bias, i));
                  value = ASSAY_EACH(value[i] * multiplier[i]);
                }
                if (has(c.residual, kResidual)) value = ASSAY_EACH(value[i] + term(c.residual, i));
                return value;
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
  combine_with(combination, [](const auto& x) ASSAY_INLINE { return activate<kKind>(x); });
}

void combine(const Combination& combination) {
  if (!combination.activation) return combine_with(combination, [](const auto& x) ASSAY_INLINE { return x; });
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
  write_row(out, count, false,
            [&]<int kCount>(Several<kCount> value, int64_t first, int64_t left) ASSAY_INLINE {
              value = tanh(ASSAY_EACH(load(x + first + i * kLanes, left) / splat(cap)));
              return ASSAY_EACH(splat(cap) * value[i]);
            });
}

// Moves kLanes rows by four columns at a time. Each 128 bits of the vectors are a square of their own, which
// the loads gather from rows that lie four apart, so that no shuffle crosses those lanes.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_squares(Tag tag, const float* x, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, x);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_squares(half, x + hn::MaxLanes(half) * stride, stride),
                       load_squares(half, x, stride));
  }
}

HWY_INLINE void transpose_squares(const float* x, int64_t stride, float* out, int64_t out_stride) {
  constexpr int kCount = 4;
  const auto in = ASSAY_EACH(load_squares(Floats(), x + i * stride, stride));
  const auto zip = [](const Several<kCount>& rows) ASSAY_INLINE {
    return ASSAY_EACH(i % 2 == 0 ? hn::InterleaveLower(Floats(), rows[i / 2], rows[i / 2 + 2])
                                 : hn::InterleaveUpper(Floats(), rows[i / 2], rows[i / 2 + 2]));
  };
  const Several<kCount> columns = zip(zip(in));
  ASSAY_UNROLL
  for (int i = 0; i < kCount; ++i) store(columns[i], out + i * out_stride);
}

void transpose(Strided x, int64_t rows, int64_t columns, float* out, int64_t out_stride) {
  const int64_t whole_rows = round_down(rows, kLanes);
  const int64_t whole_columns = round_down(columns, 4);
  for (int64_t column = 0; column < whole_columns; column += 4) {
    for (int64_t row = 0; row < whole_rows; row += kLanes) {
      transpose_squares(x.data + row * x.stride + column, x.stride, out + column * out_stride + row,
                        out_stride);
    }
  }
  for (int64_t row = whole_columns < columns ? 0 : whole_rows; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      out[column * out_stride + row] = x.data[row * x.stride + column];
    }
  }
}

void add_scaled(const float* x, float weight, int64_t count, float* total) {
  for_vectors(count, [&](int64_t i, int64_t left) ASSAY_INLINE {
    store(hn::MulAdd(load(x + i, left), splat(weight), load(total + i, left)), total + i, left);
  });
}

}  // namespace

const RowKernels kRowKernels = {combine,  rms_norm,   layer_norm, rotate, scale,
                                soft_cap, add_scaled, transpose,  sum_of};

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
