#include "base/cpu_features.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace assay {

CpuFeatures cpu_features() {
  CpuFeatures features;
#if defined(__x86_64__)
  unsigned unused = 0;
  unsigned ecx = 0;
  __get_cpuid(1, &unused, &unused, &ecx, &unused);
  features.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi2") && (ecx & bit_F16C) != 0;
  features.avx512 = features.avx2 && __builtin_cpu_supports("avx512f") &&
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512bw");
  features.bf16_dot = features.avx512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
  features.int8_dot = features.avx512 && __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__) && defined(__linux__)
  features.neon = true;
  features.int8_dot = (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__aarch64__)
  features.neon = true;
  features.int8_dot = true;  // Every Apple processor that runs macOS has it.
#endif
  return features;
}

}  // namespace assay
