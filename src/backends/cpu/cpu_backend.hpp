#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/backend.hpp"
#include "graph/fusion.hpp"

namespace assay {

struct CpuOptions {
  std::optional<int> threads;      // By default, the cores that this process may use.
  std::optional<std::string> isa;  // By default ASSAY_ISA, or else the best that the machine has.
  Fusions fusions = Fusions::all();
};

// The targets that this machine can run, best first: "avx512", "avx2" or "neon".
std::vector<std::string> cpu_targets();

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options = {});

}  // namespace assay
