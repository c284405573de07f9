#include "graph/graph.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace assay {

Value Graph::append(Op op, std::vector<Value> inputs) {
  for (const Value input : inputs) require_known(input);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool takes_cache = i == 1 && std::holds_alternative<op::PagedAttention>(op);
    if ((*this)[inputs[i]].is<op::KvWrite>() != takes_cache) {
      fail("{}: input {} must {}be a KV cache", name_of(op), i, takes_cache ? "" : "not ");
    }
  }
  TensorType type = infer_type(op, types_of(inputs));
  if (std::holds_alternative<op::ExpertMatmul>(op) && !(*this)[inputs[1]].is<op::Parameter>()) {
    fail("{}: the weights must be a parameter", name_of(op));
  }
  nodes_.push_back({std::move(op), std::move(inputs), std::move(type), label_});
  return {size() - 1};
}

void Graph::mark_output(Value value) {
  require_known(value);
  const Node& node = (*this)[value];
  if (node.is_leaf() || node.is<op::KvWrite>()) {
    fail("an output must be a computed tensor, and this {} is not", name_of(node.op));
  }
  if (!is_output(value)) outputs_.push_back(value);
}

bool Graph::is_output(Value value) const { return std::ranges::find(outputs_, value) != outputs_.end(); }

Value Graph::parameter(const std::string& name, Tensor tensor) {
  if (const auto known = parameters_.find(name); known != parameters_.end()) return known->second;
  const Value value = append(op::Parameter{name, std::move(tensor)}, {});
  parameters_.emplace(name, value);
  return value;
}

Value Graph::round(Value x, DType to) {
  if (to == DType::f32) return x;
  if (const auto known = roundings_.find({x, to}); known != roundings_.end()) return known->second;
  const Value value = append(op::Round{to}, {x});
  roundings_.emplace(std::pair(x, to), value);
  return value;
}

std::vector<Value> Graph::needed_for(const std::vector<Value>& roots) const {
  std::vector<bool> needed(nodes_.size());
  for (const Value root : roots) needed[root.id] = true;
  std::vector<Value> values;
  for (int id = size() - 1; id >= 0; --id) {
    if (!needed[id]) continue;
    values.push_back({id});
    for (const Value input : nodes_[id].inputs) needed[input.id] = true;
  }
  std::ranges::reverse(values);
  return values;
}

OpCost Graph::cost(Value value, const Workload& workload) const {
  const Node& node = (*this)[value];
  return cost_of(node.op, types_of(node.inputs), workload);
}

void Graph::require_known(Value value) const {
  if (value.id < 0 || value.id >= size()) fail("value {} is not part of this graph", value.id);
}

std::vector<TensorType> Graph::types_of(const std::vector<Value>& values) const {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const Value value : values) types.push_back((*this)[value].type);
  return types;
}

}  // namespace assay
