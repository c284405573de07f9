#include "measure/conformance/conformance.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "base/error.hpp"
#include "base/random.hpp"
#include "measure/conformance/cases.hpp"
#include "measure/conformance/error_bounds.hpp"

namespace assay::conformance {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Every output of the first step, then of the next.
using Outputs = std::vector<std::vector<float>>;

Script script_of(const Case& test, int page_tokens) {
  Script script(page_tokens);
  test.write(script);
  return script;
}

void perform(const Step& step, Program& program, Observer* observer = nullptr) {
  for (const PageCopy& copy : step.copies) program.copy_page(copy.group, copy.from, copy.to);
  for (const auto& [input, elements] : step.floats) program.write(input, elements);
  for (const auto& [input, elements] : step.integers) program.write(input, elements);
  program.run(step.extents, observer);
}

Outputs outputs_of(const Case& test, Backend& backend) {
  const Script script = script_of(test, backend.page_tokens());
  const std::unique_ptr<Program> program = backend.compile(script.graph, script.capacity);
  Outputs outputs;
  for (const Step& step : script.steps) {
    perform(step, *program);
    for (const Value output : script.graph.outputs()) {
      const std::span<const float> elements = program->read(output);
      const Shape& shape = script.graph.shape(output);
      if (std::ssize(elements) != shape.elements(step.extents)) {
        fail("an output of shape {} has {} elements instead of {}", to_string(shape), elements.size(),
             shape.elements(step.extents));
      }
      outputs.emplace_back(elements.begin(), elements.end());
    }
  }
  return outputs;
}

uint64_t hash_of(const Outputs& outputs) {
  constexpr uint32_t kAnyNan = 0x7FC00000;
  uint64_t hash = 0;
  for (const std::vector<float>& elements : outputs) {
    for (const float x : elements)
      hash = random_bits(hash, std::isnan(x) ? kAnyNan : std::bit_cast<uint32_t>(x));
  }
  return hash;
}

double error_over_tolerance(float actual, const Estimate& expected) {
  // Whether spoiled arithmetic ends in a NaN or an infinity depends on its order.
  if (std::isnan(expected.value)) return std::isfinite(actual) ? kInfinity : 0;
  if (actual == expected.value) return 0;
  // A bound that is not finite would pass anything, so it passes nothing.
  if (!std::isfinite(actual) || !std::isfinite(expected.value + expected.error) || expected.error == 0) {
    return kInfinity;
  }
  return std::fabs(actual - expected.value) / expected.error;
}

void compare(std::span<const float> actual, std::span<const Estimate> expected, const Node& node, size_t run,
             Result& result) {
  const auto columns = static_cast<size_t>(node.type.shape.columns());
  for (size_t i = 0; i < actual.size(); ++i) {
    const double error = error_over_tolerance(actual[i], expected[i]);
    if (error <= result.worst_error) continue;
    result.worst_error = error;
    result.detail =
        fmt::format("{} {}, run {}, row {} of {}, column {}: {:.9g} against {:.9g} +- {:.3g}",
                    name_of(node.op), to_string(node.type.shape), run, i / columns, actual.size() / columns,
                    i % columns, actual[i], expected[i].value, expected[i].error);
  }
}

}  // namespace

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  add_row_cases(cases);
  add_linear_cases(cases);
  add_attention_cases(cases);
  return cases;
}

Result check(const Case& test, Backend& backend, Backend& oracle) {
  Outputs outputs;
  try {
    outputs = outputs_of(test, backend);
  } catch (const Error& error) {
    return {.worst_error = kInfinity, .detail = error.what()};
  }

  Result result{.hash = hash_of(outputs)};
  const Script script = script_of(test, oracle.page_tokens());
  const std::unique_ptr<Program> program = oracle.compile(script.graph, script.capacity);
  ErrorBounds bounds(script.graph, oracle.page_tokens());
  auto actual = outputs.begin();
  for (size_t run = 0; run < script.steps.size(); ++run) {
    bounds.begin(script.steps[run]);
    perform(script.steps[run], *program, &bounds);
    for (const Value output : script.graph.outputs()) {
      compare(*actual++, bounds[output], script.graph[output], run, result);
    }
  }
  return result;
}

uint64_t output_hash(const Case& test, Backend& backend) { return hash_of(outputs_of(test, backend)); }

bool rounds_activations_to_bf16(const Case& test) {
  const Graph graph = script_of(test, 1).graph;
  for (const Value value : graph.needed_for(graph.outputs())) {
    if (!graph[value].is<op::Matmul>()) continue;
    const Node& input = graph[graph[value].inputs[0]];
    if (input.is<op::Round>() && input.as<op::Round>().to == DType::bf16) return true;
  }
  return false;
}

}  // namespace assay::conformance
