#include "base/cpu_features.hpp"
#include "base/environment.hpp"

// Linked ahead of the real one.
assay::CpuFeatures assay::cpu_features() {
  return {.avx2 = true, .avx512 = true, .bf16_dot = true, .int8_dot = !environment_variable("WITHOUT_VNNI")};
}
