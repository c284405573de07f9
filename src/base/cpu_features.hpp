#pragma once

namespace assay {

// The instruction sets that both the processor and the system support.
struct CpuFeatures {
  bool avx2 = false;    // With FMA, F16C and BMI2.
  bool avx512 = false;  // F, VL, DQ and BW.
  bool neon = false;
  // Extensions of AVX-512 or NEON.
  bool bf16_dot = false;  // Only where it outruns f32 FMAs, which on Intel's processors it does not.
  bool int8_dot = false;
};

CpuFeatures cpu_features();

}  // namespace assay
