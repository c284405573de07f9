#include "engine/non_finite.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace assay {
namespace {

bool is_finite(Program& program, Value value) {
  const Node& node = program.graph()[value];
  if (node.type.dtype != DType::f32 || node.is<op::KvWrite>()) return true;
  return std::ranges::all_of(program.read(value), [](float x) { return std::isfinite(x); });
}

bool reads_f16_cache(const Graph& graph, Value value) {
  const Node& node = graph[value];
  return node.is<op::PagedAttention>() && graph[node.inputs[1]].as<op::KvWrite>().layer.dtype == DType::f16;
}

std::string describe(Label label) {
  if (label.layer != Label::kNoLayer) return fmt::format("layer {} ({})", label.layer, name_of(label.role));
  if (label.role == Role::embed) return "the embedding";
  return label.role == Role::head ? "the output head" : "a step outside the layers";
}

}  // namespace

void NonFiniteFinder::after(const Launch& launch, Program& program) {
  if (found()) return;
  const auto spoiled = std::ranges::find_if(launch.outputs, [&](Value v) { return !is_finite(program, v); });
  if (spoiled == launch.outputs.end()) return;
  where_ = program.graph()[*spoiled].label;
  read_f16_cache_ = reads_f16_cache(program.graph(), *spoiled);
}

std::string NonFiniteFinder::report() const {
  if (!found()) return "A replay gave only finite values, so the device or its memory may be faulty.";
  return fmt::format("The first non-finite value appeared in {}. {}", describe(*where_),
                     read_f16_cache_ ? "A key or a value has probably overflowed the f16 cache: use --kv f32."
                                     : "Check that the weights are intact.");
}

}  // namespace assay
