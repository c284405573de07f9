#include <set>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/reference/reference_backend.hpp"
#include "graph/fusion.hpp"
#include "models/model_files.hpp"
#include "models/sequence.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay::test {
namespace {

using testing::ElementsAre;

TEST(Wrapper, FindsTheTextModelUnderEveryPrefix) {
  const Tensors saved = tensors_of("gemma4");
  ASSERT_TRUE(saved.contains("model.language_model.norm.weight"));
  const std::vector<float> expected = sample_logits(files_of("gemma4"));
  const auto logits_of = [](const Tensors& tensors) {
    return sample_logits({config_of("gemma4"), checkpoint_holding(tensors)});
  };
  for (const char* prefix : {"language_model.model.", "language_model.", "model.", ""}) {
    Tensors tensors = renamed(saved, "model.language_model.", prefix);
    for (const std::string tower : {"vision_tower", "audio_tower", "embed_vision", "embed_audio"}) {
      tensors = renamed(tensors, "model." + tower, tower);
    }
    EXPECT_EQ(logits_of(tensors), expected) << prefix;
  }
}

TEST(Wrapper, FindsAnUntiedHeadInEitherPlace) {
  const Tensors saved = tensors_of("gemma3");
  ASSERT_TRUE(saved.contains("language_model.lm_head.weight"));
  const Tensors moved = renamed(renamed(saved, "language_model.lm_head", "lm_head"), "language_model.model.",
                                "model.language_model.");
  EXPECT_EQ(sample_logits(with_tensors("gemma3", moved)), sample_logits(files_of("gemma3")));
}

TEST(Wrapper, StillRefusesAStrayTensorOfTheTextModel) {
  Tensors tensors = tensors_of("gemma4");
  const std::string stray = "model.language_model.layers.0.self_attn.q_proj.bias";
  tensors[stray] = random_tensor(DType::f32, {16}, {});
  EXPECT_TRUE(refuses(building({config_of("gemma4"), checkpoint_holding(tensors)}), {stray, "no place"}));
}

TEST(Wrapper, NeedsATextConfigOfItsOwnFamily) {
  EXPECT_TRUE(refuses(describing("gemma4", R"({"text_config": null})"), {"text_config", "no value"}));
  EXPECT_TRUE(refuses(describing("gemma3", R"({"text_config": {"model_type": "llama"}})"),
                      {"text_config.model_type", "llama", "gemma3_text"}));
}

TEST(Gemma3, TakesDefaultsForTheSizesThatPublishedWrappersLeaveOut) {
  const char* changes =
      R"({"text_config": {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}})";
  EXPECT_THAT(describe_decoder(config_of("gemma3", changes)),
              testing::FieldsAre("gemma3", 262208, 34, 2560, 8, 4, 256, 10240, 131072, 131072));
}

TEST(Gemma3, GivesTheSameLogitsForEverySpellingOfItsRopes) {
  const std::vector<float> expected = sample_logits(files_of("gemma3_text"));
  for (const char* kind : {"rope_type", "type"}) {
    const std::string changes = fmt::format(R"({{"rope_parameters": null, "rope_theta": 900,
        "rope_local_base_freq": 50, "rope_scaling": {{"{}": "linear", "factor": 8}}}})",
                                            kind);
    EXPECT_EQ(sample_logits(files_of("gemma3_text", changes)), expected) << kind;
  }
}

TEST(Gemma, RefusesByNameWhatWouldChangeTheMath) {
  const auto is_refused = [](const char* model, const char* changes, std::string_view field) {
    return refuses(describing(model, changes), {field});
  };
  EXPECT_TRUE(
      is_refused("gemma3_text", R"({"use_bidirectional_attention": true})", "use_bidirectional_attention"));
  EXPECT_TRUE(
      is_refused("gemma4_text", R"({"use_bidirectional_attention": "all"})", "use_bidirectional_attention"));
  EXPECT_TRUE(is_refused("gemma4", R"({"text_config": {"is_causal": false}})", "text_config.is_causal"));
  EXPECT_TRUE(is_refused("gemma3_text", R"({"rope_parameters": {"rope_theta": 10}})", "rope_parameters"));
  EXPECT_TRUE(
      is_refused("gemma3_text", R"({"rope_scaling": {"type": "linear", "factor": 2}})", "rope_scaling"));
  EXPECT_TRUE(
      is_refused("gemma4_text", R"({"rope_scaling": {"type": "linear", "factor": 2}})", "rope_scaling"));
  EXPECT_TRUE(is_refused("gemma4_text", R"({"per_layer_config": {"2": {"sliding_window": 4}}})",
                         "per_layer_config.2.sliding_window"));
}

TEST(Gemma, RefusesFieldsThatContradictEachOther) {
  const auto gemma4 = [](const char* changes) { return describing("gemma4_text", changes); };
  EXPECT_TRUE(
      refuses(gemma4(R"({"num_kv_shared_layers": 1})"), {"num_kv_shared_layers", "no full_attention layer"}));
  EXPECT_TRUE(refuses(gemma4(R"({"num_kv_shared_layers": 4})"), {"num_kv_shared_layers", "0 to 3"}));
  EXPECT_TRUE(refuses(gemma4(R"({"per_layer_config": {"3": {}}})"), {"per_layer_config.3", "0 to 2"}));
  EXPECT_TRUE(refuses(gemma4(R"({"per_layer_config": {"-1": {}}})"), {"per_layer_config.-1"}));
  EXPECT_TRUE(
      refuses(gemma4(R"({"per_layer_config": {"1": {"head_dim": 16}}})"), {"layer 1 has other heads"}));
  EXPECT_TRUE(
      refuses(gemma4(R"({"per_layer_config": {"2": {"num_key_value_heads": 3}}})"), {"does not divide"}));
  EXPECT_TRUE(refuses(gemma4(R"({"hidden_size_per_layer_input": 4, "vocab_size_per_layer_input": 9})"),
                      {"vocab_size_per_layer_input", "260"}));
  EXPECT_TRUE(refuses(gemma4(R"({"rope_parameters": {"full_attention": {"rope_theta": 9}}})"),
                      {"rope_parameters.sliding_attention.rope_theta", "no value"}));
  EXPECT_TRUE(refuses(gemma4(R"({"final_logit_softcapping": 0})"), {"final_logit_softcapping"}));
  EXPECT_TRUE(refuses(describing("gemma3_text", R"({"sliding_window": null, "layer_types": null})"),
                      {"sliding_window"}));
}

TEST(Gemma4, ReadsZeroPaddedLayerNumbersAndMakesTheLastLayerGlobal) {
  const char* changes = R"({"per_layer_config": {"02": {"head_dim": 32, "num_key_value_heads": 1}},
      "layer_types": ["sliding_attention", "sliding_attention", "sliding_attention"]})";
  EXPECT_EQ(sample_logits(files_of("gemma4_text", changes)), sample_logits(files_of("gemma4_text")));
}

TEST(Gemma4, LayersThatShareKvMayKeepTheirOwnTensors) {
  Tensors tensors = tensors_of("gemma4");
  for (const int layer : {4, 5, 6}) {
    for (const char* module : {"k_proj", "v_proj", "k_norm"}) {
      const auto name = [&](int index) {
        return fmt::format("model.language_model.layers.{}.self_attn.{}.weight", index, module);
      };
      ASSERT_TRUE(tensors.emplace(name(layer), tensors.at(name(layer == 6 ? 1 : 0))).second);
    }
  }
  EXPECT_EQ(sample_logits({config_of("gemma4"), checkpoint_holding(tensors)}),
            sample_logits(files_of("gemma4")));
}

TEST(Gemma, FusesItsProjectionsAndTheNormAndRopeOfItsHeads) {
  // Each has a first layer with q, k and v, except that of gemma4_unified, whose V comes from its K.
  for (const std::string model : {"gemma3_text", "gemma4", "gemma4_unified"}) {
    const Graph graph =
        build_decoder(files_of(model), {.context = 64, .page_tokens = 16, .activations = DType::bf16}).graph;
    std::vector<size_t> projections;
    int fused_heads = 0;
    for (const Launch& launch : fuse(graph, Fusions::all())) {
      if (launch.label.layer != 0) continue;
      if (launch.label.role == Role::attn_qkv)
        projections.push_back(std::get<fused::Linear>(launch.work).branches.size());
      if (const auto* write = std::get_if<fused::KvWrite>(&launch.work))
        fused_heads += write->keys.norm && write->keys.rope;
      if (const auto* read = std::get_if<fused::Attention>(&launch.work))
        fused_heads += read->queries.norm && read->queries.rope;
    }
    EXPECT_THAT(projections, ElementsAre(model == "gemma4_unified" ? 2 : 3)) << model;
    EXPECT_EQ(fused_heads, 2) << model;
  }
}

TEST(E2b, RunsTheLayersThatShareKvOnWantedRowsOnly) {
  const ModelFiles model{ConfigFile::read(fixture("../../bench/shapes/gemma-4-e2b/config.json"))};
  const Graph graph = build_decoder(model, kSmallOptions).graph;
  std::set<int> on_all_rows;
  std::vector<int> caches_read;
  for (const Launch& launch : fuse(graph, Fusions::all())) {
    const auto [role, layer] = launch.label;
    if (const auto* attention = std::get_if<fused::Attention>(&launch.work)) {
      caches_read.push_back(graph[graph[attention->node].inputs[1]].label.layer);
    }
    if (row_symbol(graph, launch) == Symbol::outputs) continue;
    on_all_rows.insert(layer);
    // The last layer with a cache of its own needs every row only to fill it.
    if (layer == 14) {
      EXPECT_THAT(role, testing::AnyOf(Role::attn_qkv, Role::attention));
    }
  }
  EXPECT_EQ(*on_all_rows.rbegin(), 14);
  ASSERT_EQ(caches_read.size(), 35);
  for (int layer = 0; layer < 35; ++layer)
    EXPECT_EQ(caches_read[layer], layer < 15 ? layer : layer % 5 == 4 ? 14 : 13);
}

TEST(E2b, KeepsItsPerLayerTableOutOfMemory) {
  const auto weight_bytes = [](const Backend& backend, const char* rows) {
    const std::string changes =
        fmt::format(R"({{"hidden_size_per_layer_input": 16, "vocab_size_per_layer_input": {}}})", rows);
    const Graph graph = build_decoder({config_of("gemma4_text", changes)},
                                      {.context = 64, .page_tokens = backend.page_tokens()})
                            .graph;
    const Footprint footprint = backend.footprint(graph, {8, 1, 1});
    return footprint.weight_bytes + footprint.arena_bytes;
  };
  for (const auto& backend : {make_reference_backend(), make_cpu_backend()}) {
    EXPECT_EQ(weight_bytes(*backend, "260"), weight_bytes(*backend, "262144"));
  }
}

}  // namespace
}  // namespace assay::test
