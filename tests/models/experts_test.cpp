#include "base/coded_tensor.hpp"
#include "base/tensor_views.hpp"
#include "graph/fusion.hpp"
#include "models/model_files.hpp"
#include "models/sequence.hpp"
#include "support/expect.hpp"

namespace assay::test {
namespace {

using testing::ElementsAre;

// The tiny Gemma 4 has 6 experts of width 10, saved fused. The tiny Qwen3-MoE has 5, saved one by one.
constexpr int kGemmaExperts = 6;
constexpr int kGemmaWidth = 10;

// Moves the fused experts to `stack`, as three tensors.
Tensors unfused(const Tensors& fused, const std::string& stack) {
  Tensors tensors;
  for (const auto& [name, tensor] : fused) {
    const std::string place = name.substr(0, name.find("experts.")) + stack;
    if (name.ends_with("experts.gate_up_proj")) {
      tensors[place + ".gate_proj.weight"] = sliced(tensor, 0, kGemmaWidth);
      tensors[place + ".up_proj.weight"] = sliced(tensor, kGemmaWidth, kGemmaWidth);
    } else {
      tensors[name.ends_with("experts.down_proj") ? place + ".down_proj.weight" : name] = tensor;
    }
  }
  return tensors;
}

Tensors one_by_one(const Tensors& fused) {
  Tensors tensors;
  for (const auto& [name, tensor] : unfused(fused, "experts.#")) {
    const size_t mark = name.find('#');
    if (mark == std::string::npos) {
      tensors[name] = tensor;
      continue;
    }
    const int64_t rows = tensor->shape()[1];
    for (int expert = 0; expert < kGemmaExperts; ++expert) {
      tensors[std::string(name).replace(mark, 1, std::to_string(expert))] =
          joined_rows({rows, tensor->columns()}, {{tensor, expert * rows, rows}});
    }
  }
  return tensors;
}

std::vector<Tensors> every_spelling(const Tensors& fused) {
  return {fused,
          one_by_one(fused),
          renamed(one_by_one(fused), ".experts.", ".moe.experts."),
          unfused(fused, "experts.switch_glu"),
          unfused(fused, "switch_mlp"),
          renamed(renamed(fused, "gate_up_proj", "gate_up_proj.weight"), "experts.down_proj",
                  "experts.down_proj.weight")};
}

Tensor quantized_like(const Tensor& tensor, uint64_t seed) {
  return random_coded_tensor({.name = "test8", .zero = 128, .group = Encoding::kWholeRow}, tensor->shape(),
                             seed, 0.4F);
}

ModelFiles gemma_holding(const Tensors& tensors) {
  return {config_of("gemma4_text"), checkpoint_holding(tensors)};
}

TEST(Experts, GiveTheSameLogitsHoweverTheyAreSpelled) {
  const std::vector<float> expected = sample_logits(files_of("gemma4_text"));
  ASSERT_TRUE(tensors_of("gemma4_text").contains("model.layers.0.experts.gate_up_proj"));
  for (const Tensors& tensors : every_spelling(tensors_of("gemma4_text"))) {
    EXPECT_EQ(sample_logits(gemma_holding(tensors)), expected);
  }
}

TEST(Experts, OfQwenMayBeStackedAsMlxDoes) {
  Tensors tensors = tensors_of("qwen3_moe");
  for (const int layer : {1, 5}) {
    for (const char* projection : {"gate_proj", "up_proj", "down_proj"}) {
      std::vector<Tensor> parts;
      for (int expert = 0; expert < 5; ++expert) {
        const std::string name =
            fmt::format("model.layers.{}.mlp.experts.{}.{}.weight", layer, expert, projection);
        parts.push_back(tensors.at(name));
        tensors.erase(name);
      }
      tensors[fmt::format("model.layers.{}.mlp.switch_mlp.{}.weight", layer, projection)] = stacked(parts);
    }
  }
  EXPECT_EQ(sample_logits(with_tensors("qwen3_moe", tensors)), sample_logits(files_of("qwen3_moe")));
}

TEST(Experts, StayQuantizedHoweverTheyAreSpelled) {
  Tensors fused = tensors_of("gemma4_text");
  uint64_t seed = 0;
  for (auto& [name, tensor] : fused) {
    if (tensor->shape().size() == 3) tensor = quantized_like(tensor, ++seed);
  }
  const std::vector<float> expected = sample_logits(with_tensors("gemma4_text", fused));
  for (const Tensors& tensors : every_spelling(fused)) {
    EXPECT_EQ(sample_logits(gemma_holding(tensors)), expected);
    const Graph graph = build_decoder(gemma_holding(tensors), kSmallOptions).graph;
    std::vector<std::string> formats;
    for (const Value value : graph.needed_for(graph.outputs())) {
      if (!graph[value].is<op::ExpertMatmul>()) continue;
      formats.emplace_back(graph[graph[value].inputs[1]].as<op::Parameter>().tensor->format_name());
    }
    EXPECT_EQ(formats, std::vector<std::string>(9, "test8"));
  }
}

TEST(Experts, FuseTheirGateAndUpAndTakeInTheirOwnRounding) {
  for (const char* model : {"gemma4_text", "qwen3_moe"}) {
    const Graph graph =
        build_decoder(files_of(model), {.context = 64, .page_tokens = 16, .activations = DType::bf16}).graph;
    std::vector<std::string> matmuls;
    for (const Launch& launch : fuse(graph, Fusions::all())) {
      const auto* linear = std::get_if<fused::Linear>(&launch.work);
      const auto [role, layer] = launch.label;
      if (linear == nullptr || layer != 1 || (role != Role::router && role != Role::experts)) continue;
      EXPECT_EQ(linear->rounding, DType::bf16) << model;
      EXPECT_EQ(linear->experts.has_value(), role == Role::experts) << model;
      matmuls.push_back(fmt::format("{}{}{}", linear->norm ? "norm, " : "", name_of(role),
                                    linear->branches.at(0).multiplier ? ", gated" : ""));
    }
    EXPECT_THAT(matmuls, ElementsAre("norm, router", "norm, experts, gated", "experts")) << model;
  }
}

TEST(Experts, AFaultyOneIsNamed) {
  const std::string module = "model.layers.1.mlp.experts.3.up_proj";
  const std::string weight = module + ".weight";
  Tensors tensors = tensors_of("qwen3_moe");
  const auto build = [&] {
    build_decoder({config_of("qwen3_moe"), checkpoint_holding(tensors)}, kSmallOptions);
  };

  tensors[weight] = quantized_like(tensors.at(weight), 0);
  EXPECT_TRUE(refuses(build, {weight, "test8", "expert 0 (bf16)"}));
  tensors.erase(weight);
  EXPECT_TRUE(refuses(build, {weight, "no such tensor"}));
  tensors = tensors_of("qwen3_moe");
  tensors[module + ".input_order"] = random_tensor(DType::f32, {16}, {});
  EXPECT_TRUE(refuses(build, {module + ".input_order", "desc_act"}));
}

TEST(Experts, TheirNumbersAreChecked) {
  EXPECT_TRUE(refuses(describing("qwen3_moe", R"({"num_experts_per_tok": 6})"),
                      {"num_experts_per_tok", "5 experts"}));
  EXPECT_TRUE(
      refuses(describing("qwen3_moe", R"({"num_local_experts": 100000})"), {"num_local_experts", "1024"}));
  EXPECT_TRUE(refuses(describing("qwen3_moe", R"({"decoder_sparse_step": 0})"), {"decoder_sparse_step"}));
  EXPECT_TRUE(
      refuses(describing("gemma4_text", R"({"top_k_experts": null})"), {"top_k_experts", "no value"}));
  EXPECT_TRUE(refuses(building(files_of("qwen3_moe", R"({"num_local_experts": 4})")),
                      {"mlp.gate.weight", "[5, 16]"}));
  EXPECT_TRUE(refuses(building(files_of("gemma4_text", R"({"moe_intermediate_size": 8})")),
                      {"experts.gate_up_proj", "[6, 20, 20]", "[6, 16, 20]"}));
}

}  // namespace
}  // namespace assay::test
