// The AVX-512 instructions in the kernels that LLVM has no portable form for, as Intel's manual defines them.

#include <cmath>
#include <cstdint>

#include "base/dtype.hpp"

namespace {

constexpr int kLanes = 16;
using Floats = float __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));
using Halves = uint16_t __attribute__((vector_size(32)));

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

}  // namespace

extern "C" {

Floats emulated_max_ps_512(Floats a, Floats b, int /*rounding*/) { return a > b ? a : b; }
Words emulated_pslli_d_512(Words a, int count) { return a << count; }
Words emulated_psrli_d_512(Words a, int count) { return a >> count; }

Halves emulated_mask_vcvtps2ph_512(Floats a, int rounding, Halves others, uint16_t mask) {
  if ((rounding & 3) != 0) __builtin_trap();  // Only rounding to nearest is modelled.
  for (int i = 0; i < kLanes; ++i) {
    if ((mask >> i & 1) != 0) others[i] = assay::float_to_f16(a[i]);
  }
  return others;
}

// The upper pair goes first, and subnormals count as zero.
Floats emulated_vdpbf16ps(Floats a, Floats b, Floats sum) {
  for (int i = 0; i < kLanes; ++i) {
    for (const int shift : {16, 0}) {
      const auto half = [&](Floats pairs) {
        return flushed(
            assay::bf16_to_float(static_cast<uint16_t>(std::bit_cast<uint32_t>(+pairs[i]) >> shift)));
      };
      sum[i] = flushed(std::fma(half(a), half(b), flushed(sum[i])));
    }
  }
  return sum;
}

}  // extern "C"
