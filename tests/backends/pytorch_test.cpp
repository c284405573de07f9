// The oracle's ops against tests/fixtures/ops/make.py.

#include <map>

#include "backends/reference/reference_backend.hpp"
#include "base/json.hpp"
#include "sketch.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay {
namespace {

std::map<std::string, Op> ops_by_case() {
  constexpr op::Attention kFull{.head_dim = 3, .scale = 0.25F};
  constexpr op::Attention kCausal{.head_dim = 3, .scale = 0.25F, .causal = true};
  return {{"expert_matmul", op::ExpertMatmul{}},
          {"expert_matmul_by_slot", op::ExpertMatmul{}},
          {"mix", op::Mix{}},
          {"add_one_value", op::Add{}},
          {"multiply_one_value", op::Multiply{}},
          {"scale", op::Scale{-1.5F}},
          {"soft_cap", op::SoftCap{3}},
          {"round_to_q8", op::Round{DType::q8}},
          {"softmax", op::Softmax{}},
          {"row_sum", op::RowSum{}},
          {"top_k", op::TopK{3}},
          {"pick", op::Pick{}},
          {"pick_from_one_row", op::Pick{}},
          {"transpose", op::Transpose{}},
          {"concat", op::Concat{}},
          {"slice", op::Slice{1, 3}},
          {"reorder", op::Reorder{{4, 0, 0, 2}}},
          {"attention", kFull},
          {"masked_attention", kFull},
          {"causal_attention", kCausal},
          {"causal_masked_attention", kCausal}};
}

void expect_result(const Op& op, const Json& test_case) {
  test::Sketch g;
  std::vector<Value> inputs;
  std::map<Value, std::vector<int32_t>> integers;
  for (const Json& input : test_case.at("inputs")) {
    const std::vector<int64_t> shape = input.at("shape");
    if (input.contains("integers")) {
      input.at("integers").get_to(integers[inputs.emplace_back(g.integers(Shape(shape)))]);
    } else {
      const std::vector<float> values = input.at("floats");
      inputs.push_back(g.parameter(std::to_string(g.size()), tensor_of(DType::f32, shape, values)));
    }
  }
  const Value output = g.output(g.append(op, inputs));
  const auto program = make_reference_backend()->compile(g, {});
  for (const auto& [input, elements] : integers) program->write(input, elements);
  program->run({});

  const Json& result = test_case.at("result");
  EXPECT_EQ(g.shape(output).sizes, result.at("shape").get<std::vector<int64_t>>());
  if (result.contains("integers")) {
    EXPECT_THAT(program->read_integers(output),
                testing::ElementsAreArray(result.at("integers").get<std::vector<int32_t>>()));
  } else {
    EXPECT_THAT(program->read(output),
                testing::Pointwise(testing::FloatEq(), result.at("floats").get<std::vector<float>>()));
  }
}

TEST(ReferenceOps, GiveWhatPyTorchGives) {
  const Json cases = read_json_file(test::fixture("ops/ops.json"));
  const std::map<std::string, Op> ops = ops_by_case();
  ASSERT_EQ(cases.size(), ops.size());
  for (const auto& [name, op] : ops) {
    SCOPED_TRACE(name);
    expect_result(op, cases.at(name));
  }
}

}  // namespace
}  // namespace assay
