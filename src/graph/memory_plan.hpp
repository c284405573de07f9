#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/launch.hpp"

namespace assay {

// Places for the computed values in one arena. Two values share bytes only if no launch needs both.
struct MemoryPlan {
  static constexpr int64_t kNotPlaced = -1;

  std::vector<int64_t> offsets;  // By value id. Leaves, caches and fused-away values are not placed.
  int64_t arena_bytes = 0;
};

// The plan serves every run that fits in `most`. Offsets are multiples of `alignment`.
MemoryPlan plan_memory(const Graph& graph, std::span<const Launch> launches, const Extents& most,
                       int64_t alignment);

// The plans for all runs up to `most`, made ahead so that no run allocates. Runs share a plan by size class,
// and a small class keeps its values close together.
class MemoryPlans {
 public:
  MemoryPlans(const Graph& graph, std::span<const Launch> launches, const Extents& most, int64_t alignment);

  const MemoryPlan& for_run(const Extents& extents) const;
  int64_t arena_bytes() const;

 private:
  struct SizeClass {
    Extents most;
    MemoryPlan plan;
  };
  std::vector<SizeClass> classes_;  // Smallest first.
};

}  // namespace assay
