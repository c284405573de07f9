#pragma once

#include <span>

#include "backends/cpu/plan.hpp"

namespace assay::cpu {

// Reads each parameter into its slot, in small pieces on all threads.
void load_weights(const Graph& graph, std::span<const WeightSlot> slots, ThreadPool& pool, std::byte* memory);

}  // namespace assay::cpu
