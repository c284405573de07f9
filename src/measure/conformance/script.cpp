#include "measure/conformance/script.hpp"

#include <algorithm>
#include <cmath>
#include <string>

#include "base/coded_tensor.hpp"
#include "base/portable_math.hpp"
#include "base/random.hpp"

namespace assay::conformance {
namespace {

constexpr float kNormEps = 1e-5F;
constexpr Range kGain{.center = 1, .radius = 0.5F};

Range weight_range(int64_t inputs) { return {.radius = std::sqrt(3 / static_cast<float>(inputs))}; }

}  // namespace

Value Script::floats(Shape shape, Range range) {
  const Value input = graph.input("floats" + std::to_string(graph.size()), {DType::f32, std::move(shape)});
  float_ranges_[input] = range;
  return input;
}

Value Script::integers(Shape shape, int32_t end) {
  const Value input = graph.input("integers" + std::to_string(graph.size()), {DType::i32, std::move(shape)});
  integer_ends_[input] = end;
  return input;
}

Tensor Script::tensor(const Format& format, std::vector<int64_t> shape, Range range) const {
  const auto seed = static_cast<uint64_t>(graph.size());
  if (const auto* encoding = std::get_if<Encoding>(&format)) {
    return random_coded_tensor(*encoding, std::move(shape), seed, range.radius);
  }
  return random_tensor(std::get<DType>(format), std::move(shape), {seed, range.center, range.radius});
}

Value Script::given(Tensor contents) {
  return graph.parameter("parameter" + std::to_string(graph.size()), std::move(contents));
}

Value Script::parameter(const Format& format, std::vector<int64_t> shape, Range range) {
  return given(tensor(format, std::move(shape), range));
}

Value Script::weight(const Format& format, int64_t outputs, int64_t inputs) {
  return parameter(format, {outputs, inputs}, weight_range(inputs));
}

Value Script::rms_norm(Value x, int64_t width, DType dtype) {
  return graph.rms_norm(x, parameter(dtype, {width}, kGain), kNormEps);
}

Value Script::layer_norm(Value x, DType dtype) {
  const int64_t width = graph.shape(x).columns();
  const Value gain = parameter(dtype, {width}, kGain);
  return graph.layer_norm(x, gain, parameter(dtype, {width}), kNormEps);
}

Value Script::project(Value x, const Format& format, int64_t outputs) {
  return graph.matmul(x, weight(format, outputs, graph.shape(x).columns()));
}

Value Script::project_with_bias(Value x, const Format& format, int64_t outputs) {
  const Value product = project(x, format, outputs);
  const auto* dtype = std::get_if<DType>(&format);
  return graph.add(product, parameter(dtype != nullptr ? *dtype : DType::f32, {outputs}));
}

Value Script::project(Value x, const Routing& routing, const Format& format, int64_t outputs) {
  const int64_t inputs = graph.shape(x).columns();
  const Value weights = parameter(format, {routing.experts, outputs, inputs}, weight_range(inputs));
  return graph.expert_matmul(x, weights, routing.ids);
}

Value Script::rope_table(Value positions, int pairs, float magnitude) {
  op::RopeTable table{.magnitude = magnitude};
  for (int i = 0; i < pairs; ++i) {
    table.frequencies.push_back(static_cast<float>(portable::pow(10000, -static_cast<double>(i) / pairs)));
  }
  return graph.rope_table(positions, std::move(table));
}

Step& Script::run(const Extents& extents) {
  Extents& most = capacity.extents;
  most = {std::max(most.tokens, extents.tokens), std::max(most.sequences, extents.sequences),
          std::max(most.outputs, extents.outputs)};

  Step& step = steps.emplace_back(Step{.extents = extents});
  const auto seed_of = [&](Value input) { return random_bits(steps.size(), input.id); };
  for (const auto& [input, range] : float_ranges_) {
    const int64_t count = graph.shape(input).elements(extents);
    step.floats[input] =
        random_tensor(DType::f32, {count}, {seed_of(input), range.center, range.radius})->read_floats();
  }
  for (const auto& [input, end] : integer_ends_) {
    std::vector<int32_t>& elements = step.integers[input];
    elements.resize(graph.shape(input).elements(extents));
    for (size_t i = 0; i < elements.size(); ++i) {
      elements[i] = static_cast<int32_t>(random_bits(seed_of(input), i) % end);
    }
  }
  return step;
}

void Script::run_awkward_rows() {
  run({.tokens = 70});  // First, so that the others run over what it leaves behind.
  for (int64_t tokens = 0; tokens <= 14; ++tokens) run({.tokens = tokens});
  run({.tokens = 25});
}

}  // namespace assay::conformance
