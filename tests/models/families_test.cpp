#include <algorithm>
#include <cmath>
#include <set>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/reference/reference_backend.hpp"
#include "base/json.hpp"
#include "base/tensor_views.hpp"
#include "formats/safetensors.hpp"
#include "graph/fusion.hpp"
#include "models/model_files.hpp"
#include "models/sequence.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay::test {
namespace {

using testing::ElementsAre;

// A checkpoint of tests/fixtures/models, with its own config or one of its variants.
struct Case {
  std::string model;
  std::string variant;
};

void PrintTo(const Case& c, std::ostream* out) {
  *out << c.model << (c.variant.empty() ? "" : "_") << c.variant;
}

std::vector<Case> all_cases() {
  return {
      {"gemma3"},
      {"gemma3_text"},
      {"gemma3_text", "defaults"},
      {"gemma3_text", "old_spelling"},
      {"gemma4"},
      {"gemma4_text"},
      {"gemma4_text", "defaults"},
      {"gemma4_text", "old_spelling"},
      {"gemma4_unified"},
      {"gemma4_unified_text"},
      {"gpt2"},
      {"gpt2", "scaled_by_layer"},
      {"gpt2", "unscaled"},
      {"llama"},
      {"llama", "defaults"},
      {"llama", "ignored_partial_factor"},
      {"llama", "linear"},
      {"llama", "llama3"},
      {"llama", "old_spelling"},
      {"llama", "proportional"},
      {"llama", "yarn"},
      {"llama", "yarn_tuned"},
      {"llama_sharded"},
      {"mistral"},
      {"mistral", "layer_types"},
      {"mistral", "no_window"},
      {"phi3"},
      {"phi3", "long_factors"},
      {"phi3", "odd_lanes_and_window"},
      {"phi3", "old_spelling"},
      {"qwen2"},
      {"qwen2", "max_window_layers"},
      {"qwen2", "window_off"},
      {"qwen3"},
      {"qwen3_biased"},
      {"qwen3_moe"},
      {"qwen3_moe", "unnormalized"},
      {"qwen3_moe", "window"},
      {"true_widths"},
  };
}

std::vector<int32_t> read_ids(const SafetensorsFile& file, const char* name) {
  const std::vector<float> ids = file.tensor(name)->read_floats();
  return {ids.begin(), ids.end()};
}

// Weights too large to commit are made from the seeds in weights.json.
Checkpoint open_weights(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / "weights.json")) return Checkpoint::open(folder);
  const Json recipes = read_json_file(folder / "weights.json");
  Tensors tensors;
  for (const auto& [name, recipe] : recipes.items()) {
    tensors[name] = random_tensor(
        DType::bf16, recipe["shape"].get<std::vector<int64_t>>(),
        {recipe["seed"].get<uint64_t>(), recipe["center"].get<float>(), recipe["radius"].get<float>()});
  }
  return checkpoint_holding(tensors);
}

void expect_results_of_transformers(Backend& backend, const Case& c) {
  const std::filesystem::path folder = fixture("models") / c.model;
  const std::string variant = "variants/" + c.variant;
  const ModelFiles model{ConfigFile::read(folder / (c.variant.empty() ? "config.json" : variant + ".json")),
                         open_weights(folder)};
  const SafetensorsFile expected(folder / ((c.variant.empty() ? "expected" : variant) + ".safetensors"));
  const std::vector<int32_t> tokens = read_ids(expected, "tokens");
  std::vector<int32_t> next = read_ids(expected, "prompt");
  ASSERT_FALSE(tokens.empty());

  Sequence sequence(backend, model, static_cast<int>(next.size() + tokens.size()));
  for (int step = 0; step < std::ssize(tokens); ++step) {
    const std::vector<float> logits = sequence.feed(next);
    const std::vector<float> wanted = sliced(expected.tensor("logits"), step, 1)->read_floats();
    ASSERT_THAT(logits, testing::Pointwise(testing::FloatNear(1e-3F), wanted)) << "step " << step;
    next = {static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin())};
    ASSERT_EQ(next[0], tokens[step]) << "step " << step;
  }
}

using MatchesTransformers = testing::TestWithParam<Case>;

TEST_P(MatchesTransformers, OnTheReference) {
  expect_results_of_transformers(*make_reference_backend(), GetParam());
}

TEST_P(MatchesTransformers, OnTheCpu) { expect_results_of_transformers(*make_cpu_backend(), GetParam()); }

INSTANTIATE_TEST_SUITE_P(Fixtures, MatchesTransformers, testing::ValuesIn(all_cases()),
                         testing::PrintToStringParamName());

using EveryFamily = testing::TestWithParam<std::string>;
// Those with one norm before each sublayer, and no experts.
using PreNormFamily = testing::TestWithParam<std::string>;

TEST_P(PreNormFamily, FusesAMiddleLayerIntoSixLaunches) {
  const ModelFiles model{config_of(GetParam(), R"({"num_hidden_layers": 4, "layer_types": null})")};
  for (const DType activations : {DType::f32, DType::bf16}) {
    const Decoder decoder =
        build_decoder(model, {.context = 64, .page_tokens = 16, .activations = activations});
    std::vector<Role> roles;
    for (const Launch& launch : fuse(decoder.graph, Fusions::all())) {
      if (launch.label.layer == 1) roles.push_back(launch.label.role);
    }
    EXPECT_THAT(roles, ElementsAre(Role::attn_qkv, Role::attention, Role::attention, Role::attn_out,
                                   Role::mlp, Role::mlp));
  }
}

TEST_P(EveryFamily, RoundsTheInputOfEveryMatmulAndTheCacheAsAsked) {
  const Graph graph =
      build_decoder(files_of(GetParam()),
                    {.context = 64, .page_tokens = 16, .kv = DType::bf16, .activations = DType::bf16})
          .graph;
  int cache_reads = 0;
  for (const Value value : graph.needed_for(graph.outputs())) {
    const Node& node = graph[value];
    if (node.is<op::Matmul>() || node.is<op::ExpertMatmul>()) {
      // The last layer's queries pick their rows out of what was rounded for its keys.
      const Node& input = graph[node.inputs[0]];
      EXPECT_TRUE((input.is<op::Gather>() ? graph[input.inputs[0]] : input).is<op::Round>())
          << "node " << value.id;
    }
    if (node.is<op::PagedAttention>() && graph[node.inputs[1]].type.dtype == DType::bf16) ++cache_reads;
  }
  EXPECT_EQ(cache_reads, describe_decoder(config_of(GetParam())).layers);
}

TEST_P(EveryFamily, LabelsEveryNode) {
  const Graph graph = build_decoder(files_of(GetParam()), kSmallOptions).graph;
  for (int id = 0; id < graph.size(); ++id) {
    const auto [role, layer] = graph[{id}].label;
    EXPECT_NE(role, Role::none) << "node " << id;
    EXPECT_EQ(layer == Label::kNoLayer, role == Role::embed || role == Role::head) << "node " << id;
  }
}

TEST_P(PreNormFamily, RunsMostOfTheLastLayerAndTheHeadOnWantedRowsOnly) {
  const Graph graph = build_decoder(files_of(GetParam()), kSmallOptions).graph;
  const int last = describe_decoder(config_of(GetParam())).layers - 1;
  std::set<Role> roles;
  for (const Value value : graph.needed_for(graph.outputs())) {
    const Node& node = graph[value];
    if (!node.is<op::Matmul>() || node.type.shape.symbol != Symbol::outputs) continue;
    EXPECT_TRUE(node.label.layer == last || node.label.role == Role::head);
    roles.insert(node.label.role);
  }
  EXPECT_THAT(roles, ElementsAre(Role::attn_qkv, Role::attn_out, Role::mlp, Role::head));
}

TEST_P(EveryFamily, GivesRepeatableVariedLogitsFromRandomWeights) {
  // A wrapper ignores these fields, and keeps its depth.
  const ModelFiles model{
      config_without(GetParam(), {"layer_types", "per_layer_config"}, R"({"num_hidden_layers": 24})")};
  const std::vector<float> logits = sample_logits(model);
  EXPECT_EQ(logits, sample_logits(model));
  EXPECT_TRUE(std::ranges::all_of(logits, [](float logit) { return std::abs(logit) < 10; }));
  EXPECT_GT(std::ranges::max(logits) - std::ranges::min(logits), 2);
}

INSTANTIATE_TEST_SUITE_P(Families, EveryFamily,
                         testing::Values("gemma3", "gemma3_text", "gemma4", "gemma4_text", "gemma4_unified",
                                         "gemma4_unified_text", "gpt2", "llama", "mistral", "phi3", "qwen2",
                                         "qwen3", "qwen3_moe"),
                         [](const auto& test) { return test.param; });
INSTANTIATE_TEST_SUITE_P(Families, PreNormFamily,
                         testing::Values("gpt2", "llama", "mistral", "phi3", "qwen2", "qwen3"),
                         [](const auto& test) { return test.param; });

TEST(Decoder, DescribesItsSizes) {
  EXPECT_THAT(describe_decoder(config_of("qwen3")),
              testing::FieldsAre("qwen3", 260, 3, 24, 4, 2, 24, 40, 2048, 2048));
  EXPECT_THAT(describe_decoder(config_of("gpt2")),
              testing::FieldsAre("gpt2", 260, 3, 20, 2, 2, 10, 80, 320, 320));
}

TEST(Decoder, TakesItsFamilysDefaultsForAbsentSizes) {
  const char* heads = R"({"num_attention_heads": 64, "hidden_size": 128})";
  const auto without_sizes = [&](const char* model) {
    return describe_decoder(config_without(model, {"num_key_value_heads", "head_dim"}, heads));
  };
  EXPECT_EQ(without_sizes("llama").kv_heads, 64);
  EXPECT_EQ(without_sizes("mistral").kv_heads, 8);
  EXPECT_EQ(without_sizes("qwen2").kv_heads, 32);
  EXPECT_EQ(without_sizes("qwen2").head_dim, 2);
  EXPECT_EQ(without_sizes("qwen3").head_dim, 128);
  EXPECT_EQ(describe_decoder(config_of("qwen3", R"({"num_key_value_heads": null})")).kv_heads, 4);
}

TEST(Decoder, GroupsLayersByWindow) {
  const char* types = R"({"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]})";
  const auto [graph, ports, matrices] =
      build_decoder(files_of("mistral", types), {.context = 33, .page_tokens = 16});
  ASSERT_EQ(ports.kv_groups.size(), 2);
  EXPECT_EQ(ports.kv_groups[0].window, 8);
  EXPECT_EQ(ports.kv_groups[1].window, 0);
  EXPECT_EQ(graph.shape(ports.kv_groups[1].page_table), Shape(Symbol::sequences, {3}));
  std::vector<int> groups;
  for (const Value value : graph.needed_for(graph.outputs())) {
    if (graph[value].is<op::KvWrite>()) groups.push_back(graph[value].as<op::KvWrite>().layer.group);
  }
  EXPECT_THAT(groups, ElementsAre(0, 1, 0));
}

}  // namespace
}  // namespace assay::test
