#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "graph/launch.hpp"

namespace assay {

// What fusing two adjacent launches would save in one pass, summed over the layers.
struct FusionHint {
  std::string first;
  std::string second;
  int64_t bytes = 0;     // Written by the first and read back by the second.
  int64_t barriers = 0;  // One each time that both run.
  // The bytes at the bandwidth of the level that holds them, and the barriers at the cost of an empty launch.
  std::optional<double> saved_us;
};

struct FusionPrices {
  std::optional<double> barrier_us;
  // The bandwidth of the nearest level that holds so many bytes. It is asked only if there is a barrier_us.
  FunctionRef<double(int64_t)> bytes_per_s;
};

// The launches whose outputs only the next launch reads, largest saving first. `names` has one for each
// launch, and pairs with the same names are summed.
std::vector<FusionHint> find_fusion_hints(const Graph& graph, std::span<const Launch> launches,
                                          std::span<const std::string> names, std::span<const Workload> steps,
                                          const FusionPrices& prices);

}  // namespace assay
