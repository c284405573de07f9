// Rounded weights and activations in whole models, and values beyond the range of f16.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/reference/reference_backend.hpp"
#include "base/known_encodings.hpp"
#include "models/model_files.hpp"
#include "models/sequence.hpp"

namespace assay {
namespace {

using testing::Each;
using testing::FloatNear;
using testing::Pointwise;

constexpr int kWidth = 64;
constexpr int kTokens = 20;
constexpr std::string_view kConfig = R"({"model_type": "llama", "vocab_size": 20, "hidden_size": 64,
  "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "rms_norm_eps": 1e-12})";

Tensor filled(const std::vector<int64_t>& shape, float value) {
  return random_tensor(DType::f32, shape, {.center = value, .radius = 0});
}

// The layer adds nothing to an embedding of ones, so the head's input is `gain`.
ModelFiles model_with_head_input(const std::vector<float>& gain) {
  ModelFiles model = {ConfigFile::parse(kConfig, "config.json")};
  const Graph graph = build_decoder(model, test::kSmallOptions).graph;
  test::Tensors tensors;
  for (const Value value : graph.needed_for(graph.outputs())) {
    if (graph[value].is<op::Parameter>())
      tensors[graph[value].as<op::Parameter>().name] = graph[value].as<op::Parameter>().tensor;
  }
  tensors["model.embed_tokens.weight"] = filled({kTokens, kWidth}, 1);
  tensors["model.layers.0.self_attn.o_proj.weight"] = filled({kWidth, kWidth}, 0);
  tensors["model.layers.0.mlp.down_proj.weight"] = filled({kWidth, kWidth}, 0);
  tensors["model.norm.weight"] = tensor_of(DType::f32, {kWidth}, gain);
  model.checkpoint = test::checkpoint_holding(tensors);
  return model;
}

std::vector<std::unique_ptr<Backend>> every_backend() {
  std::vector<std::unique_ptr<Backend>> backends;
  backends.push_back(make_reference_backend());
  for (const std::string& target : cpu_targets())
    backends.push_back(make_cpu_backend({.threads = 1, .isa = target}));
  return backends;
}

DecoderOptions int8_options() {
  return {.context = 16,
          .page_tokens = 16,
          .kv = DType::q8,
          .activations = DType::q8,
          .weights = WeightChoice(WeightFormat::q4)};
}

TEST(Precision, AutoIsInt8ForIntegerCodesOfFourBitsOrMore) {
  const auto rounding = [](const Encoding& encoding) {
    return rounding_for(kAutoActivations, *random_coded_tensor(encoding, {1, 64}, 0, 1));
  };
  EXPECT_EQ(rounding(encodings::affine(4, 64, DType::f16)), DType::q8);
  EXPECT_EQ(rounding(encodings::mxfp4()), DType::q8);
  EXPECT_EQ(rounding(encodings::affine(3, 64, DType::f16)), DType::f32);
  EXPECT_EQ(rounding(encodings::mxfp8()), DType::f32);
  EXPECT_EQ(rounding_for(kAutoActivations, *filled({1, 64}, 1)), DType::f32);
}

TEST(Precision, AMatrixInTheChosenEncodingIsKept) {
  const Tensor dividing =
      random_coded_tensor(encodings::nvfp4(encodings::TensorScale::divides), {1, 64}, 0, 1);
  EXPECT_EQ(new_encoding(WeightFormat::nvfp4, *dividing), std::nullopt);
  EXPECT_EQ(new_encoding(WeightFormat::q4, *dividing), encodings::affine(4, 64, DType::bf16));
  EXPECT_EQ(new_encoding(WeightFormat::q4, *random_tensor(DType::f16, {1, 64}, {})),
            encodings::affine(4, 64, DType::f16));
}

// The first block of inputs sums to 96,000, which meets the weights' offsets. The second is all zeros.
TEST(Range, Int8InputsWhoseSumPassesF16) {
  constexpr float kLarge = 3000;
  std::vector<float> gain(kWidth);
  std::fill_n(gain.begin(), kWidth / 2, kLarge);
  const ModelFiles model = model_with_head_input(gain);
  const std::vector<float> head = build_decoder(model, int8_options()).matrices.back().tensor->read_floats();
  std::vector<float> expected;
  for (auto row = head.begin(); row != head.end(); row += kWidth)
    expected.push_back(static_cast<float>(kLarge * std::accumulate(row, row + kWidth / 2, 0.0)));
  // The codes and the offsets each sum to about 20,000 before they cancel, and f32 steps by 0.002 there.
  for (const auto& backend : every_backend())
    EXPECT_THAT(test::Sequence(*backend, model, int8_options()).feed({3, 4}),
                Pointwise(FloatNear(0.02F), expected));
}

TEST(Range, Int8InputsOfZeroGiveZeros) {
  const ModelFiles model = model_with_head_input(std::vector<float>(kWidth));
  for (const auto& backend : every_backend())
    EXPECT_THAT(test::Sequence(*backend, model, int8_options()).feed({3, 4}), Each(0.0F));
}

// Each sublayer adds a vector whose root mean square is 100,000.
TEST(Range, AResidualStreamBeyondF16) {
  test::Tensors tensors = test::tensors_of("gemma3_text");
  int changed = 0;
  for (auto& [name, tensor] : tensors) {
    if (name.find(".post_") == std::string::npos) continue;
    tensor = filled(tensor->shape(), 1e5F);
    ++changed;
  }
  ASSERT_GT(changed, 0);
  const ModelFiles model = test::with_tensors("gemma3_text", tensors);
  const std::vector<int32_t> prompt = {40, 7, 99, 3, 250};
  const std::vector<float> expected = test::Sequence(*make_reference_backend(), model, 16).feed(prompt);
  ASSERT_TRUE(std::ranges::all_of(expected, [](float logit) { return std::isfinite(logit); }));
  ASSERT_GT(std::ranges::max(expected) - std::ranges::min(expected), 1);
  for (const auto& backend : every_backend())
    EXPECT_THAT(test::Sequence(*backend, model, 16).feed(prompt), Pointwise(FloatNear(1e-3F), expected));
}

}  // namespace
}  // namespace assay
