#include "graph/launch.hpp"

#include <algorithm>
#include <map>

namespace assay {

Cost cost_of(const Graph& graph, const Launch& launch, const Workload& workload) {
  if (is_empty(graph, launch, workload.extents)) return {};
  Cost total;
  std::map<Value, int64_t> bytes;
  for (const Value value : launch.nodes) {
    const OpCost cost = graph.cost(value, workload);
    total.flops += cost.flops;
    bytes[value] = cost.bytes_written;
    for (size_t i = 0; i < cost.bytes_read.size(); ++i) {
      int64_t& most = bytes[graph[value].inputs[i]];
      most = std::max(most, cost.bytes_read[i]);
    }
  }
  for (const Value input : launch.inputs) total.bytes += bytes[input];
  for (const Value output : launch.outputs) total.bytes += bytes[output];
  return total;
}

std::optional<Symbol> row_symbol(const Graph& graph, const Launch& launch) {
  const Value last = launch.nodes.back();
  return graph.shape(graph[last].is<op::KvWrite>() ? graph[last].inputs[0] : last).symbol;
}

bool is_empty(const Graph& graph, const Launch& launch, const Extents& extents) {
  const std::optional<Symbol> symbol = row_symbol(graph, launch);
  return symbol && extents[*symbol] == 0;
}

}  // namespace assay
