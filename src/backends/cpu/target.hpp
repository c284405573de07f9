#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cpu/kernels.hpp"

namespace assay::cpu {

// The kernels of one instruction set. Those that need an extension which this processor lacks are null.
struct Target {
  std::string_view name;
  MatmulKernels matmul;
  Int8Kernels int8;
  DecodePanel decode;
  RowKernels rows;
  RoundingKernels rounding;
  ScoreKernels scores;
  ProbeKernels probes;
};

// Best first.
std::vector<Target> available_targets();

// The target that is named, or else that ASSAY_ISA names, or else the best.
Target choose_target(const std::optional<std::string>& name);

}  // namespace assay::cpu
