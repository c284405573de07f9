#include "measure/conformance/error_bounds.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace assay::conformance {
namespace {

template <typename Elements>
std::vector<Estimate> exactly(const Elements& elements) {
  std::vector<Estimate> estimates(elements.size());
  for (size_t i = 0; i < elements.size(); ++i) estimates[i].value = elements[i];
  return estimates;
}

int64_t integer(Estimate element) { return static_cast<int64_t>(element.value); }

// One node. `y` starts as the oracle's values, with no errors.
struct Call {
  std::vector<Estimates> in;
  std::vector<size_t> columns;  // By input.
  std::span<Estimate> y;

  Estimates row(size_t input, size_t index) const {
    return in[input].subspan(index * columns[input], columns[input]);
  }
};

void bound(const op::Gather& /*op*/, const Call& call) {
  const Estimates ids = call.in[1];
  const size_t width = call.y.size() / ids.size();
  for (size_t r = 0; r < ids.size(); ++r) {
    std::ranges::copy(call.in[0].subspan(integer(ids[r]) * width, width), &call.y[r * width]);
  }
}

void bound(const op::Matmul& /*op*/, const Call& call) {
  const size_t outputs = call.in[1].size() / call.columns[1];
  for (size_t i = 0; i < call.y.size(); ++i) {
    call.y[i].error = dot_error(call.row(0, i / outputs), call.row(1, i % outputs));
  }
}

void bound(const op::Add& /*op*/, const Call& call) {
  for (size_t i = 0; i < call.y.size(); ++i) {
    call.y[i].error = sum_error(call.in[0][i], call.in[1][i % call.in[1].size()]);
  }
}

void bound(const op::Multiply& /*op*/, const Call& call) {
  for (size_t i = 0; i < call.y.size(); ++i) {
    call.y[i].error = product_error(call.in[0][i], call.in[1][i % call.in[1].size()]);
  }
}

void bound(const op::Activate& op, const Call& call) {
  for (size_t i = 0; i < call.y.size(); ++i) call.y[i].error = activation_error(op.kind, call.in[0][i]);
}

void bound(const op::Round& op, const Call& call) {
  for (size_t i = 0; i < call.y.size(); ++i) call.y[i].error = rounded(op.to, call.in[0][i]).error;
}

void bound(const op::RmsNorm& op, const Call& call) {
  const size_t width = call.columns[1];
  for (size_t first = 0; first < call.y.size(); first += width) {
    bound_rms_norm(call.in[0].subspan(first, width), call.in[1], op.eps, call.y.subspan(first, width));
  }
}

void bound(const op::LayerNorm& op, const Call& call) {
  const size_t width = call.columns[0];
  for (size_t r = 0; r < call.y.size() / width; ++r) {
    bound_layer_norm(call.row(0, r), call.in[1], call.in[2], op.eps, call.y.subspan(r * width, width));
  }
}

void bound(const op::RopeTable& op, const Call& call) {
  for (Estimate& y : call.y) y.error = sine_error(op.magnitude);
}

// A turned lane is a dot product of two terms.
void bound(const op::Rope& op, const Call& call) {
  const Estimates x = call.in[0];
  const size_t pairs = call.columns[1] / 2;
  for (size_t i = 0; i < x.size(); ++i) call.y[i].error = x[i].error;
  for (size_t head = 0; head < x.size(); head += op.head_dim) {
    const Estimates table = call.row(1, head / call.columns[0]);
    for (size_t i = 0; i < pairs; ++i) {
      const size_t a = head + i;
      const size_t b = a + op.pair_distance;
      const std::array turn = {table[i], table[pairs + i]};
      call.y[a].error = dot_error(std::array{x[a], x[b]}, turn);
      call.y[b].error = dot_error(std::array{x[b], x[a]}, turn);
    }
  }
}

void bound(const auto& op, const Call& /*call*/) { fail("the suite has no error bound for {}", op.kName); }

}  // namespace

ErrorBounds::ErrorBounds(const Graph& graph, int page_tokens)
    : graph_(graph), page_tokens_(page_tokens), estimates_(graph.size()) {
  for (const Value value : graph.needed_for(graph.outputs())) {
    if (!graph[value].is<op::Parameter>()) continue;
    estimates_[value.id] = exactly(graph[value].as<op::Parameter>().tensor->read_floats());
  }
}

void ErrorBounds::begin(const Step& step) {
  extents_ = step.extents;
  for (const auto& [input, elements] : step.floats) estimates_[input.id] = exactly(elements);
  for (const auto& [input, elements] : step.integers) estimates_[input.id] = exactly(elements);
  for (const PageCopy& copy : step.copies) {
    for (auto& [kv_write, slots] : caches_) {
      if (graph_[kv_write].as<op::KvWrite>().layer.group != copy.group) continue;
      for (int64_t i = 0; i < page_tokens_; ++i) {
        slots[copy.to * page_tokens_ + i] = slots[copy.from * page_tokens_ + i];
      }
    }
  }
}

void ErrorBounds::after(const Launch& launch, Program& program) {
  if (launch.nodes.size() != 1) fail("the oracle must run one node per launch, not {}", launch.nodes.size());
  const Value value = launch.nodes.front();
  const Node& node = graph_[value];
  if (node.is<op::KvWrite>()) {
    write_tokens(value);
    return;
  }
  // A program does not show integers, but only a gather makes them, and that is followed here.
  estimates_[value.id] = node.type.dtype == DType::i32
                             ? std::vector<Estimate>(node.type.shape.elements(extents_))
                             : exactly(program.read(value));
  if (node.is<op::PagedAttention>()) {
    attend(value);
    return;
  }
  Call call{.y = estimates_[value.id]};
  for (const Value input : node.inputs) {
    call.in.push_back((*this)[input]);
    call.columns.push_back(graph_.shape(input).columns());
  }
  std::visit([&](const auto& op) { bound(op, call); }, node.op);
}

int64_t ErrorBounds::slot_of(const Node& node, size_t row, int64_t position) const {
  const Value table = node.inputs[4];
  const int64_t sequence = integer((*this)[node.inputs[3]][row]);
  const int64_t page =
      integer((*this)[table][sequence * graph_.shape(table).columns() + position / page_tokens_]);
  return page * page_tokens_ + position % page_tokens_;
}

void ErrorBounds::write_tokens(Value kv_write) {
  const Node& node = graph_[kv_write];
  const DType dtype = node.as<op::KvWrite>().layer.dtype;
  const size_t width = graph_.shape(node.inputs[0]).columns();
  const Estimates positions = (*this)[node.inputs[2]];
  for (size_t r = 0; r < positions.size(); ++r) {
    Token token;
    for (size_t i = r * width; i < (r + 1) * width; ++i) {
      token.keys.push_back(rounded(dtype, (*this)[node.inputs[0]][i]));
      token.values.push_back(rounded(dtype, (*this)[node.inputs[1]][i]));
    }
    caches_[kv_write][slot_of(node, r, integer(positions[r]))] = std::move(token);
  }
}

void ErrorBounds::attend(Value attention) {
  const Node& node = graph_[attention];
  const auto& [scale, window] = node.as<op::PagedAttention>();
  const KvLayer& layer = graph_[node.inputs[1]].as<op::KvWrite>().layer;
  std::map<int64_t, Token>& slots = caches_[node.inputs[1]];
  const int64_t heads = node.type.shape.columns() / layer.head_dim;
  const Estimates positions = (*this)[node.inputs[2]];
  for (size_t r = 0; r < positions.size(); ++r) {
    const int64_t last = integer(positions[r]);
    const int64_t first = window == 0 ? 0 : std::max<int64_t>(last - window + 1, 0);
    for (int64_t head = 0; head < heads; ++head) {
      const int64_t kv_offset = head / (heads / layer.heads) * layer.head_dim;
      std::vector<Estimates> keys;
      std::vector<Estimates> values;
      for (int64_t position = first; position <= last; ++position) {
        const Token& token = slots[slot_of(node, r, position)];
        if (token.keys.empty()) fail("the case attends to position {}, which it never wrote", position);
        keys.push_back(Estimates(token.keys).subspan(kv_offset, layer.head_dim));
        values.push_back(Estimates(token.values).subspan(kv_offset, layer.head_dim));
      }
      const size_t offset = (r * heads + head) * layer.head_dim;
      bound_attention((*this)[node.inputs[0]].subspan(offset, layer.head_dim), keys, values, scale,
                      std::span(estimates_[attention.id]).subspan(offset, layer.head_dim));
    }
  }
}

}  // namespace assay::conformance
