#include "graph/fusion.hpp"
#include "models/model_files.hpp"
#include "models/sequence.hpp"
#include "support/expect.hpp"

namespace assay::test {
namespace {

constexpr const char* kEmbedding = "model.embed_tokens.weight";
constexpr const char* kHead = "lm_head.weight";

Tensors without_prefix(const Tensors& tensors, std::string_view prefix) {
  Tensors bare;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) bare[name.substr(prefix.size())] = tensor;
  }
  return bare;
}

Tensors parameters_of(const ModelFiles& model) {
  const Graph graph = build_decoder(model, kSmallOptions).graph;
  Tensors parameters;
  for (const Value value : graph.needed_for(graph.outputs())) {
    if (!graph[value].is<op::Parameter>()) continue;
    const auto& [name, tensor] = graph[value].as<op::Parameter>();
    EXPECT_TRUE(parameters.emplace(name, tensor).second) << name;
  }
  return parameters;
}

TEST(Config, AnUnknownFamilyListsTheSupportedOnes) {
  EXPECT_TRUE(
      refuses(describing("llama", R"({"model_type": "mamba"})"),
              {"llama/config.json", "model_type", "mamba", "gpt2, llama, mistral, phi3, qwen2, qwen3"}));
  EXPECT_TRUE(refuses(describing("llama", R"({"model_type": null})"), {"model_type", "no value"}));
}

TEST(Config, RefusesModelsThatDoNotPredictTheNextToken) {
  EXPECT_TRUE(refuses(describing("llama", R"({"model_type": "bert"})"), {"bert", "an encoder"}));
  for (const std::string name : {"LlamaForSequenceClassification", "LlamaBidirectionalModel"}) {
    EXPECT_TRUE(
        refuses(describing("llama", R"({"architectures": [")" + name + R"("]})"), {"architectures", name}));
  }
  EXPECT_TRUE(refuses(describing("qwen3", R"({"is_causal": false})"), {"is_causal", "encoder"}));
  EXPECT_TRUE(refuses(describing("gpt2", R"({"add_cross_attention": true})"), {"add_cross_attention"}));
}

TEST(Config, RefusesByNameWhatWouldChangeTheMath) {
  EXPECT_TRUE(refuses(describing("llama", R"({"quantization_config": {"quant_method": "hqq"}})"),
                      {"quantization_config", "hqq"}));
  EXPECT_TRUE(
      refuses(building(files_of("llama", R"({"quantization": {"bits": 7}})")), {"quantization", "7-bit"}));
  EXPECT_TRUE(refuses(describing("llama", R"({"hidden_act": "relu2"})"), {"hidden_act", "relu2", "silu"}));
  EXPECT_TRUE(
      refuses(describing("llama", R"({"per_layer_config": {"0": {"head_dim": 8}}})"), {"per_layer_config"}));
  EXPECT_TRUE(refuses(describing("qwen3", R"({"layer_types": ["linear_attention", "a", "b"]})"),
                      {"layer_types", "linear_attention"}));
}

TEST(Config, RefusesFieldsThatContradictEachOther) {
  EXPECT_TRUE(refuses(describing("llama", R"({"num_key_value_heads": 3})"),
                      {"num_key_value_heads", "3", "num_attention_heads (4)"}));
  EXPECT_TRUE(refuses(describing("qwen2", R"({"num_attention_heads": 64})"), {"more than hidden_size (36)"}));
  EXPECT_TRUE(refuses(describing("llama", R"({"head_dim": 15})"), {"head_dim 15", "pairs"}));
  EXPECT_TRUE(refuses(describing("gpt2", R"({"n_head": 3})"), {"n_head", "does not divide"}));
  EXPECT_TRUE(
      refuses(describing("qwen2", R"({"num_hidden_layers": 5})"), {"layer_types", "4 entries for 5 layers"}));
  EXPECT_TRUE(
      refuses(describing("qwen2", R"({"use_sliding_window": false})"), {"layer_types", "no sliding_window"}));
}

TEST(Config, RefusesAbsurdSizes) {
  for (const char* key :
       {"vocab_size", "num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads",
        "head_dim", "intermediate_size", "max_position_embeddings"}) {
    EXPECT_TRUE(refuses(describing("mistral", fmt::format(R"({{"{}": 2000000000}})", key)), {key, "limit"}));
    EXPECT_TRUE(refuses(describing("mistral", fmt::format(R"({{"{}": 0}})", key)), {key, "positive"}));
  }
  for (const char* key : {"vocab_size", "n_layer", "n_embd", "n_head", "n_inner", "n_positions"}) {
    EXPECT_TRUE(refuses(describing("gpt2", fmt::format(R"({{"{}": 2000000000}})", key)), {key, "limit"}));
  }
  EXPECT_TRUE(refuses(describing("llama", R"({"rms_norm_eps": -1})"), {"rms_norm_eps", "-1"}));
}

TEST(Config, TheLargestSizesBuildWithoutTheirWeights) {
  const ModelFiles model{config_of("phi3", R"({
      "vocab_size": 4194304, "num_hidden_layers": 1024, "hidden_size": 131072, "intermediate_size": 1048576,
      "num_attention_heads": 1024, "num_key_value_heads": 1024, "head_dim": 4096, "rope_parameters": null})")};
  EXPECT_EQ(parameters_of(model).at(kHead)->bytes(), int64_t{1} << 40);
}

TEST(Options, AContextBeyondTheModelsIsRefusedWithBothNumbers) {
  const auto build = [] { build_decoder(files_of("gpt2"), {.context = 321, .page_tokens = 16}); };
  EXPECT_TRUE(refuses(build, {"320", "321"}));
}

TEST(Weights, AMissingTensorIsNamedWithItsShapeAndTheConfig) {
  Tensors tensors = tensors_of("llama");
  tensors.erase("model.layers.1.mlp.up_proj.weight");
  EXPECT_TRUE(refuses(building(with_tensors("llama", tensors)),
                      {"model.safetensors", "model.layers.1.mlp.up_proj.weight", "no such tensor", "[44, 40]",
                       "llama/config.json"}));
  EXPECT_TRUE(refuses(building(files_of("llama", R"({"num_hidden_layers": 4})")), {"model.layers.3."}));
  EXPECT_TRUE(refuses(building(files_of("llama", R"({"mlp_bias": true})")), {"gate_proj.bias"}));
  EXPECT_TRUE(refuses(building(files_of("llama", R"({"tie_word_embeddings": false})")), {kHead}));
}

TEST(Weights, AMisshapenTensorIsNamedWithBothShapesAndTheConfig) {
  EXPECT_TRUE(
      refuses(building(files_of("llama", R"({"num_key_value_heads": 4})")),
              {"model.layers.0.self_attn.k_proj.weight", "[32, 40]", "[64, 40]", "llama/config.json"}));
  EXPECT_TRUE(refuses(building(files_of("phi3", R"({"intermediate_size": 50})")),
                      {"gate_up_proj.weight", "[112, 32]", "[100, 32]"}));
  EXPECT_TRUE(
      refuses(building(files_of("gpt2", R"({"n_inner": 64})")), {"c_fc.weight", "[20, 80]", "[20, 64]"}));
}

TEST(Weights, ATensorThatTheConfigWouldIgnoreIsRefused) {
  EXPECT_TRUE(refuses(building(files_of("llama", R"({"num_hidden_layers": 2})")),
                      {"model.layers.2.", "8 more", "llama/config.json has no place"}));
  EXPECT_TRUE(refuses(building(files_of("llama_sharded", R"({"attention_bias": false})")),
                      {"k_proj.bias", "no place"}));
  EXPECT_TRUE(
      refuses(building(files_of("qwen3", R"({"model_type": "llama"})")), {"k_norm.weight", "no place"}));
}

TEST(Weights, SavedBuffersAreHarmless) {
  const Tensor buffer = random_tensor(DType::f32, {8}, {});
  Tensors llama = tensors_of("llama");
  llama["model.layers.0.self_attn.rotary_emb.inv_freq"] = buffer;
  EXPECT_EQ(sample_logits(with_tensors("llama", llama)), sample_logits(files_of("llama")));

  Tensors gpt2 = tensors_of("gpt2");
  gpt2["transformer.h.0.attn.bias"] = gpt2["transformer.h.2.attn.masked_bias"] = buffer;
  EXPECT_EQ(sample_logits(with_tensors("gpt2", gpt2)), sample_logits(files_of("gpt2")));
}

TEST(Weights, ABareBaseModelLoadsOnlyIfItsHeadIsTied) {
  const Tensors llama = without_prefix(tensors_of("llama"), "model.");
  EXPECT_EQ(sample_logits(with_tensors("llama", llama, R"({"architectures": ["LlamaModel"]})")),
            sample_logits(files_of("llama")));
  const Tensors gpt2 = without_prefix(tensors_of("gpt2"), "transformer.");
  EXPECT_EQ(sample_logits(with_tensors("gpt2", gpt2)), sample_logits(files_of("gpt2")));
  const Tensors untied = without_prefix(tensors_of("mistral"), "model.");
  EXPECT_TRUE(refuses(building(with_tensors("mistral", untied)), {kHead, "no such tensor"}));
}

// Stores the module's columns in the order 7i mod n, as GPTQ stores them in the order of its groups.
void shuffle_columns(Tensors& tensors, const std::string& module) {
  Tensor& weight = tensors.at(module + ".weight");
  const int64_t columns = weight->columns();
  const std::vector<float> natural = weight->read_floats();
  std::vector<float> order(columns);
  std::vector<float> shuffled(natural.size());
  for (int64_t i = 0; i < columns; ++i) {
    order[i] = static_cast<float>(7 * i % columns);
    for (int64_t row = 0; row < weight->rows(); ++row)
      shuffled[row * columns + i] = natural[row * columns + 7 * i % columns];
  }
  weight = tensor_of(DType::f32, weight->shape(), shuffled);
  tensors[module + ".input_order"] = tensor_of(DType::f32, {columns}, order);
}

TEST(InputOrder, GivesTheLogitsOfTheNaturalOrder) {
  // Phi-3's layer is cut into parts, each of which keeps the order.
  for (const auto& [model, module] :
       {std::pair("llama", "mlp.down_proj"), std::pair("phi3", "self_attn.qkv_proj")}) {
    Tensors tensors = tensors_of(model);
    shuffle_columns(tensors, std::string("model.layers.1.") + module);
    EXPECT_THAT(sample_logits(with_tensors(model, tensors)),
                testing::Pointwise(testing::FloatNear(1e-5F), sample_logits(files_of(model))));
  }
}

TEST(InputOrder, ComesBeforeTheRoundingAndIsSharedByLayersThatAgree) {
  Tensors tensors = tensors_of("llama");
  for (const std::string name : {"q_proj", "k_proj", "v_proj"})
    shuffle_columns(tensors, "model.layers.0.self_attn." + name);
  const Graph graph = build_decoder(with_tensors("llama", tensors),
                                    {.context = 64, .page_tokens = 16, .activations = DType::bf16})
                          .graph;
  for (const Launch& launch : fuse(graph, Fusions::all())) {
    const auto* linear = std::get_if<fused::Linear>(&launch.work);
    if (linear == nullptr) continue;
    EXPECT_EQ(linear->branches.size(), 3);
    EXPECT_EQ(linear->rounding, DType::bf16);
    EXPECT_TRUE(graph[linear->input].is<op::Reorder>());
    return;
  }
  FAIL() << "no matmul";
}

TEST(InputOrder, MustNameEachColumnOnce) {
  const std::string name = "model.layers.0.mlp.up_proj.input_order";
  Tensors tensors = tensors_of("llama");
  shuffle_columns(tensors, "model.layers.0.mlp.up_proj");
  std::vector<float> order = tensors[name]->read_floats();
  for (const float wrong : {0.0F, -1.0F, 40.0F, 7.5F, std::numeric_limits<float>::quiet_NaN()}) {
    order[1] = wrong;
    tensors[name] = tensor_of(DType::f32, {40}, order);
    EXPECT_TRUE(refuses(building(with_tensors("llama", tensors)), {name, "0 to 39"})) << wrong;
  }
}

TEST(InputOrder, IsRefusedForAnEmbedding) {
  Tensors tensors = tensors_of("llama");
  shuffle_columns(tensors, "model.embed_tokens");
  EXPECT_TRUE(refuses(building(with_tensors("llama", tensors)), {"model.embed_tokens.input_order"}));
}

TEST(TiedHead, IsOneParameterHoweverItIsStored) {
  const size_t count = tensors_of("llama").size();
  EXPECT_EQ(parameters_of(files_of("llama")).size(), count);

  Tensors tensors = tensors_of("llama");
  tensors[kHead] = tensors[kEmbedding];
  EXPECT_EQ(parameters_of(with_tensors("llama", tensors)).size(), count);

  tensors.erase(kEmbedding);
  EXPECT_EQ(parameters_of(with_tensors("llama", tensors)).size(), count);
  EXPECT_EQ(sample_logits(with_tensors("llama", tensors)), sample_logits(files_of("llama")));
}

TEST(TiedHead, IsUntiedIfTheStoredHeadDiffersAtAll) {
  // Enough rows to be compared in several pieces.
  constexpr int64_t kRows = 2000;
  Tensors tensors = tensors_of("llama");
  tensors[kEmbedding] = random_tensor(DType::f32, {kRows, 40}, {});
  std::vector<float> head = tensors[kEmbedding]->read_floats();
  head.back() += 1;
  tensors[kHead] = tensor_of(DType::f32, {kRows, 40}, head);
  EXPECT_EQ(parameters_of(with_tensors("llama", tensors, R"({"vocab_size": 2000})")).at(kHead)->read_floats(),
            head);
}

TEST(TiedHead, IsComparedOnlyByTheFirstBuild) {
  Tensors tensors = tensors_of("llama");
  tensors[kHead] = tensors[kEmbedding];
  const ModelFiles model = with_tensors("llama", tensors);
  EXPECT_FALSE(parameters_of(model).contains(kHead));
  EXPECT_EQ(*model.stored_head, ModelFiles::StoredHead::copy);
  *model.stored_head = ModelFiles::StoredHead::distinct;
  EXPECT_TRUE(parameters_of(model).contains(kHead));
}

TEST(RandomWeights, TakeTheConfigsDtypeInEitherSpelling) {
  const auto dtype_with = [](const char* changes) {
    return parameters_of({config_without("llama", {"dtype"}, changes)}).at(kEmbedding)->dtype();
  };
  EXPECT_EQ(dtype_with("{}"), DType::f32);
  EXPECT_EQ(dtype_with(R"({"torch_dtype": "bfloat16"})"), DType::bf16);
  EXPECT_EQ(dtype_with(R"({"dtype": "float16", "torch_dtype": "bfloat16"})"), DType::f16);
  EXPECT_TRUE(refuses([&] { dtype_with(R"({"dtype": "int8"})"); }, {"dtype", "int8"}));
}

TEST(RandomWeights, AreSeededByName) {
  const Tensors three = parameters_of({config_of("llama")});
  const Tensors five = parameters_of({config_of("llama", R"({"num_hidden_layers": 5})")});
  EXPECT_EQ(three.at("model.norm.weight")->read_floats(), five.at("model.norm.weight")->read_floats());
  EXPECT_NE(three.at("model.layers.0.mlp.up_proj.weight")->read_floats(),
            three.at("model.layers.1.mlp.up_proj.weight")->read_floats());
}

}  // namespace
}  // namespace assay::test
