#include "measure/profile/fusion_hints.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace assay {
namespace {

// By value.
std::vector<int> count_reading_launches(const Graph& graph, std::span<const Launch> launches) {
  std::vector<int> readers(graph.size());
  for (const Launch& launch : launches) {
    for (const Value input : launch.inputs) ++readers[input.id];
  }
  return readers;
}

bool feeds_only(const Graph& graph, const Launch& first, const Launch& second,
                const std::vector<int>& readers) {
  return std::ranges::all_of(first.outputs, [&](Value output) {
    return !graph.is_output(output) && readers[output.id] == 1 &&
           std::ranges::count(second.inputs, output) > 0;
  });
}

// Later steps read the KV cache, so no fusion spares its bytes.
int64_t passing_bytes(const Graph& graph, const Launch& launch, const Extents& extents) {
  int64_t bytes = 0;
  for (const Value output : launch.outputs) {
    if (!graph[output].is<op::KvWrite>()) bytes += graph[output].type.bytes(extents);
  }
  return bytes;
}

void add_step(FusionHint& hint, int64_t bytes, const FusionPrices& prices) {
  hint.bytes += 2 * bytes;
  ++hint.barriers;
  if (!prices.barrier_us) return;
  const double moving_us = bytes > 0 ? 2e6 * static_cast<double>(bytes) / prices.bytes_per_s(bytes) : 0;
  hint.saved_us = hint.saved_us.value_or(0) + *prices.barrier_us + moving_us;
}

}  // namespace

std::vector<FusionHint> find_fusion_hints(const Graph& graph, std::span<const Launch> launches,
                                          std::span<const std::string> names, std::span<const Workload> steps,
                                          const FusionPrices& prices) {
  const std::vector<int> readers = count_reading_launches(graph, launches);
  std::map<std::pair<std::string, std::string>, FusionHint> by_names;
  for (size_t i = 0; i + 1 < launches.size(); ++i) {
    if (!feeds_only(graph, launches[i], launches[i + 1], readers)) continue;
    FusionHint& hint =
        by_names.try_emplace({names[i], names[i + 1]}, FusionHint{names[i], names[i + 1]}).first->second;
    for (const Workload& step : steps) {
      if (is_empty(graph, launches[i], step.extents) || is_empty(graph, launches[i + 1], step.extents))
        continue;
      add_step(hint, passing_bytes(graph, launches[i], step.extents), prices);
    }
  }

  std::vector<FusionHint> hints;
  for (auto& [pair, hint] : by_names) {
    if (hint.barriers > 0) hints.push_back(std::move(hint));
  }
  std::ranges::sort(hints, [](const FusionHint& a, const FusionHint& b) {
    return std::tie(b.saved_us, b.bytes, a.first, a.second) <
           std::tie(a.saved_us, a.bytes, b.first, b.second);
  });
  return hints;
}

}  // namespace assay
