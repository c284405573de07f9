#pragma once

// exp and the activations, from IEEE operations alone, so that all targets agree. A NaN stays a NaN. The
// polynomials are minimax fits, except for that of tanh, which is its Taylor series.

#include "backends/cpu/simd/instructions.hpp"
#include "graph/ops.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {

// Coefficients go from the constant upwards.
template <typename... Higher>
HWY_INLINE Vector polynomial(Vector x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

// For x <= 0. Within 2 ulp, and zero below -87, so it is never subnormal. Several vectors go through its long
// chain in step, so that each hides the others' latency.
template <int kCount>
HWY_INLINE void exp_of_negatives(Vector (&x)[kCount]) {
  const auto each = [](auto stage) ASSAY_INLINE {
    ASSAY_UNROLL
    for (int i = 0; i < kCount; ++i) stage(i);
  };
  // Adding this rounds to an integer, and leaves that integer plus the exponent's bias in the low bits.
  const Vector shifter = splat(0x1.8p23F + 127);
  Vector shifted[kCount];
  Vector rest[kCount];
  Vector near_one[kCount];
  each([&](int i) ASSAY_INLINE {
    shifted[i] = hn::MulAdd(x[i], splat(1.44269504F), shifter);
    const Vector twos = shifted[i] - shifter;
    rest[i] = hn::MulAdd(twos, splat(2.12194440e-4F), hn::MulAdd(twos, splat(-0.693359375F), x[i]));
    near_one[i] = splat(0.001381457F);
  });
  constexpr float kCoefficients[] = {0.008368738F, 0.04166839F, 0.16666521F, 0.49999994F, 1.0F, 1.0F};
  ASSAY_UNROLL
  for (const float coefficient : kCoefficients) {
    each([&](int i) ASSAY_INLINE {
      near_one[i] = hn::MulAdd(near_one[i], rest[i], splat(coefficient));
      if (kCount > 1) conceal_vector(near_one[i]);
    });
  }
  each([&](int i) ASSAY_INLINE {
    x[i] = hn::IfThenZeroElse(x[i] < splat(-87),
                              near_one[i] * from_bits(hn::ShiftLeft<23>(bits_of(shifted[i]))));
  });
}

HWY_INLINE Vector exp_of_negative(Vector x) {
  Vector one[] = {x};
  exp_of_negatives(one);
  return one[0];
}

HWY_INLINE Vector times_sigmoid(Vector x, Vector logit) {
  const Vector small = exp_of_negative(hn::Neg(hn::Abs(logit)));
  return hn::IfThenElse(logit < zero(), x * small, x) / (splat(1) + small);
}

// Within 4 ulp.
HWY_INLINE Vector tanh(Vector x) {
  const Vector near_zero = x * polynomial(x * x, 1.0F, -0.33333334F, 0.13333334F, -0.053968254F, 0.021869488F,
                                          -0.008863236F, 0.003592128F, -0.0014558344F);
  const Vector small = exp_of_negative(splat(-2) * hn::Abs(x));
  const Vector far = hn::CopySignToAbs((splat(1) - small) / (splat(1) + small), x);
  return hn::IfThenElse(hn::Abs(x) < splat(0.5F), near_zero, far);
}

// The chance that a standard normal value exceeds |x|, within 1e-7.
HWY_INLINE Vector normal_tail(Vector x) {
  const Vector z = hn::Abs(x);
  const Vector slope = polynomial(z, -0.7978877F, -0.31827176F, -0.036488526F, 0.005065088F, -0.00023897388F,
                                  -6.481715e-05F, 1.3146508e-05F, -7.6201974e-07F);
  return hn::IfThenZeroElse(z > splat(6), splat(0.5F) * exp_of_negative(slope * z));
}

template <Activation kKind>
HWY_INLINE Vector activate(Vector x) {
  if constexpr (kKind == Activation::relu) {
    return hn::IfThenZeroElse(x < zero(), x);
  } else if constexpr (kKind == Activation::silu) {
    return times_sigmoid(x, x);
  } else if constexpr (kKind == Activation::gelu_tanh) {
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    return times_sigmoid(x, x * hn::MulAdd(x * x, splat(1.59576912F * 0.044715F), splat(1.59576912F)));
  } else {
    const Vector tail = normal_tail(x);
    return x * hn::IfThenElse(x < zero(), tail, splat(1) - tail);
  }
}

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
