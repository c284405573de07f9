#pragma once

// exp and the activations, from IEEE operations alone, so that all targets agree. A NaN stays a NaN. The
// polynomials are minimax fits, except for that of tanh, which is its Taylor series.

#include "backends/cpu/simd/instructions.hpp"
#include "graph/ops.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {

// These functions are long chains, so several vectors go through them in step and hide each other's latency.
inline constexpr int kInStep = 4;

template <int kCount>
struct Several {
  Vector vectors[kCount];

  HWY_INLINE Vector operator[](int i) const { return vectors[i]; }

  template <typename Make>
  static HWY_INLINE Several of(Make make) {
    Several made;
    ASSAY_UNROLL
    for (int i = 0; i < kCount; ++i) made.vectors[i] = make(i);
    return made;
  }
};

// The expression for each vector `i`.
#define ASSAY_EACH(...) Several<kCount>::of([&](int i) ASSAY_INLINE { return __VA_ARGS__; })

// Coefficients go from the constant upwards.
template <int kCount, typename... Higher>
HWY_INLINE Several<kCount> polynomial(const Several<kCount>& x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Several<kCount>::of([&](int /*i*/) ASSAY_INLINE { return splat(constant); });
  } else {
    const Several<kCount> rest = polynomial(x, higher...);
    return Several<kCount>::of([&](int i) ASSAY_INLINE {
      Vector sum = hn::MulAdd(rest[i], x[i], splat(constant));
      if (kCount > 1) conceal_vector(sum);  // Keeps them in step.
      return sum;
    });
  }
}

// For x <= 0. Within 2 ulp, and zero below -87, so it is never subnormal.
template <int kCount>
HWY_INLINE Several<kCount> exp_of_negative(const Several<kCount>& x) {
  // Adding this rounds to an integer, and leaves that integer plus the exponent's bias in the low bits.
  const Vector shifter = splat(0x1.8p23F + 127);
  const auto shifted = ASSAY_EACH(hn::MulAdd(x[i], splat(1.44269504F), shifter));
  const auto twos = ASSAY_EACH(shifted[i] - shifter);
  const auto rest =
      ASSAY_EACH(hn::MulAdd(twos[i], splat(2.12194440e-4F), hn::MulAdd(twos[i], splat(-0.693359375F), x[i])));
  const auto near_one =
      polynomial(rest, 1.0F, 1.0F, 0.49999994F, 0.16666521F, 0.04166839F, 0.008368738F, 0.001381457F);
  return ASSAY_EACH(
      hn::IfThenZeroElse(x[i] < splat(-87), near_one[i] * from_bits(hn::ShiftLeft<23>(bits_of(shifted[i])))));
}

template <int kCount>
HWY_INLINE Several<kCount> times_sigmoid(const Several<kCount>& x, const Several<kCount>& logit) {
  const auto small = exp_of_negative(ASSAY_EACH(hn::Neg(hn::Abs(logit[i]))));
  return ASSAY_EACH(hn::IfThenElse(logit[i] < zero(), x[i] * small[i], x[i]) / (splat(1) + small[i]));
}

// Within 4 ulp.
template <int kCount>
HWY_INLINE Several<kCount> tanh(const Several<kCount>& x) {
  const auto slope = polynomial(ASSAY_EACH(x[i] * x[i]), 1.0F, -0.33333334F, 0.13333334F, -0.053968254F,
                                0.021869488F, -0.008863236F, 0.003592128F, -0.0014558344F);
  const auto small = exp_of_negative(ASSAY_EACH(splat(-2) * hn::Abs(x[i])));
  const auto far = ASSAY_EACH(hn::CopySignToAbs((splat(1) - small[i]) / (splat(1) + small[i]), x[i]));
  return ASSAY_EACH(hn::IfThenElse(hn::Abs(x[i]) < splat(0.5F), x[i] * slope[i], far[i]));
}

// The chance that a standard normal value exceeds |x|, within 1e-7.
template <int kCount>
HWY_INLINE Several<kCount> normal_tail(const Several<kCount>& x) {
  const auto z = ASSAY_EACH(hn::Abs(x[i]));
  const auto slope = polynomial(z, -0.7978877F, -0.31827176F, -0.036488526F, 0.005065088F, -0.00023897388F,
                                -6.481715e-05F, 1.3146508e-05F, -7.6201974e-07F);
  const auto twice = exp_of_negative(ASSAY_EACH(slope[i] * z[i]));
  return ASSAY_EACH(hn::IfThenZeroElse(z[i] > splat(6), splat(0.5F) * twice[i]));
}

template <Activation kKind, int kCount>
HWY_INLINE Several<kCount> activate(const Several<kCount>& x) {
  if constexpr (kKind == Activation::relu) {
    return ASSAY_EACH(hn::IfThenZeroElse(x[i] < zero(), x[i]));
  } else if constexpr (kKind == Activation::silu) {
    return times_sigmoid(x, x);
  } else if constexpr (kKind == Activation::gelu_tanh) {
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    return times_sigmoid(
        x, ASSAY_EACH(x[i] * hn::MulAdd(x[i] * x[i], splat(1.59576912F * 0.044715F), splat(1.59576912F))));
  } else {
    const auto tail = normal_tail(x);
    return ASSAY_EACH(x[i] * hn::IfThenElse(x[i] < zero(), tail[i], splat(1) - tail[i]));
  }
}

HWY_INLINE Vector exp_of_negative(Vector x) { return exp_of_negative(Several<1>{{x}})[0]; }

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
