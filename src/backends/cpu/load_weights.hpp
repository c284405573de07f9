#pragma once

#include <span>

#include "backends/cpu/plan.hpp"

namespace assay::cpu {

struct WeightLoad {
  const WeightSlot& slot;
  const TensorSource& tensor;
};

// Reads each tensor into its slot, in small pieces on all threads.
void load_weights(std::span<const WeightLoad> loads, ThreadPool& pool, std::byte* memory);

}  // namespace assay::cpu
