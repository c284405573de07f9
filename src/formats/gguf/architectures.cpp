// To add an architecture: its tensors' names, a function for the keys of its own, and a row of kTranslations.

#include "formats/gguf/architectures.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/json.hpp"
#include "formats/gguf/model_keys.hpp"
#include "formats/gguf/rope_config.hpp"
#include "formats/gguf/vocabulary.hpp"
#include "formats/untrusted_text.hpp"

namespace assay::gguf {
namespace {

using enum Change;

// A family's own names, then those that it shares.
template <size_t kOwn, size_t kShared>
constexpr auto before(const std::array<Renaming, kShared>& shared, const Renaming (&own)[kOwn]) {
  std::array<Renaming, kOwn + kShared> all;
  std::ranges::copy(shared, std::ranges::copy(own, all.begin()).out);
  return all;
}

template <size_t kCount>
constexpr auto with_norms_plus_one(std::array<Renaming, kCount> names) {
  for (Renaming& name : names) {
    if (name.standard.ends_with("norm")) name.change = plus_one;
  }
  return names;
}

constexpr auto kModel = std::to_array<Renaming>({
    {"token_embd", "model.embed_tokens"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
});

constexpr auto kLayer = std::to_array<Renaming>({
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_output", "self_attn.o_proj"},
    {"ffn_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
});

void describe_rotary(const ModelKeys& keys, Json& config, bool rope_may_be_partial = false) {
  config["num_key_value_heads"] = keys.kv_heads();
  config["head_dim"] = keys.head_dim();
  config["intermediate_size"] = keys.size("feed_forward_length");
  config["rms_norm_eps"] = keys.number("attention.layer_norm_rms_epsilon");
  config["rope_parameters"] = read_rope(keys, rope_may_be_partial);
}

// Llama, Mistral, Qwen2 and Qwen3. Their files hold no sliding window.

constexpr auto kLlamaLayer = before(kLayer, {
                                                {"attn_q", "self_attn.q_proj", interleaved_queries},
                                                {"attn_k", "self_attn.k_proj", interleaved_keys},
                                            });

void describe_dense(const ModelKeys& keys, Json& config) {
  if (const int64_t experts = keys.integer("expert_count", 0); experts > 0) {
    keys.refuse("expert_count",
                fmt::format("{}, but experts are not supported in this architecture", experts),
                "Use a model without experts, or one of qwen3moe or gemma4.");
  }
  describe_rotary(keys, config);
  config["mlp_bias"] = keys.has_tensor("blk.0.ffn_down.bias");
}

// Qwen3-MoE

constexpr auto kQwen3MoeLayer =
    before(kLayer, {
                       {"ffn_gate_inp", "mlp.gate"},
                       {"ffn_gate_exps", "mlp.switch_mlp.gate_proj"},
                       {"ffn_up_exps", "mlp.switch_mlp.up_proj"},
                       {"ffn_down_exps", "mlp.switch_mlp.down_proj"},
                       {"ffn_gate_up_exps", "mlp.switch_mlp.gate_proj", fused_gate_up},
                   });

void describe_qwen3_moe(const ModelKeys& keys, Json& config) {
  describe_rotary(keys, config);
  config["num_experts"] = keys.size("expert_count");
  config["num_experts_per_tok"] = keys.size("expert_used_count");
  config["moe_intermediate_size"] = keys.size("expert_feed_forward_length");
  config["norm_topk_prob"] = true;
}

// Phi-3

constexpr auto kPhi3Layer = before(kLayer, {
                                               {"attn_qkv", "self_attn.qkv_proj"},
                                               {"ffn_up", "mlp.gate_up_proj"},
                                           });

void describe_phi3(const ModelKeys& keys, Json& config) {
  describe_rotary(keys, config, /*rope_may_be_partial=*/true);
  config["original_max_position_embeddings"] =
      config["rope_parameters"].value("original_max_position_embeddings", keys.size("context_length"));
  if (const int64_t window = keys.integer("attention.sliding_window", 0); window != 0)
    config["sliding_window"] = window;
}

// GPT-2

constexpr auto kGpt2Model = std::to_array<Renaming>({
    {"token_embd", "wte"},
    {"position_embd", "wpe"},
    {"output_norm", "ln_f"},
    {"output", "lm_head"},
});

constexpr auto kGpt2Layer = std::to_array<Renaming>({
    {"attn_norm", "ln_1"},
    {"attn_qkv", "attn.c_attn", transposed},
    {"attn_output", "attn.c_proj", transposed},
    {"ffn_norm", "ln_2"},
    {"ffn_up", "mlp.c_fc", transposed},
    {"ffn_down", "mlp.c_proj", transposed},
});

void describe_gpt2(const ModelKeys& keys, Json& config) {
  config["n_inner"] = keys.size("feed_forward_length");
  config["layer_norm_epsilon"] = keys.number("attention.layer_norm_epsilon");
}

// Gemma 3

constexpr auto kGemmaLayer = before(kLayer, {
                                                {"post_attention_norm", "post_attention_layernorm"},
                                                {"ffn_norm", "pre_feedforward_layernorm"},
                                                {"post_ffw_norm", "post_feedforward_layernorm"},
                                            });
constexpr auto kGemma3Model = with_norms_plus_one(kModel);
constexpr auto kGemma3Layer = with_norms_plus_one(kGemmaLayer);

// Gives whether each layer slides.
std::vector<bool> describe_gemma(const ModelKeys& keys, const Json& global_rope, Json& config) {
  const int64_t window = keys.integer("attention.sliding_window", 0);
  std::vector<bool> slides = keys.sliding_layers(/*period=*/6);
  if (window == 0) slides.assign(slides.size(), false);
  if (window != 0) config["sliding_window"] = window;
  for (const bool is_sliding : slides)
    config["layer_types"].push_back(is_sliding ? "sliding_attention" : "full_attention");
  config["rope_parameters"] = {{"full_attention", global_rope}, {"sliding_attention", read_local_rope(keys)}};
  if (const double cap = keys.number("final_logit_softcapping", 0); cap != 0)
    config["final_logit_softcapping"] = cap;
  return slides;
}

void describe_gemma3(const ModelKeys& keys, Json& config) {
  describe_rotary(keys, config);
  describe_gemma(keys, read_rope(keys), config);
  // The file lacks this value. Only the 27B model's is not its head size, and llama.cpp tells it by its
  // depth.
  constexpr int kLayersOf27B = 62;
  config["query_pre_attn_scalar"] =
      keys.layers() == kLayersOf27B ? keys.hidden_size() / keys.heads() : keys.head_dim();
}

// Gemma 4

constexpr auto kGemma4Model = before(kModel, {
                                                 {"per_layer_token_embd", "model.embed_tokens_per_layer"},
                                                 {"per_layer_model_proj", "model.per_layer_model_projection"},
                                                 {"per_layer_proj_norm", "model.per_layer_projection_norm"},
                                             });

constexpr auto kGemma4Layer =
    before(kGemmaLayer, {
                            {"layer_output_scale.weight", "layer_scalar"},
                            {"inp_gate", "per_layer_input_gate"},
                            {"proj", "per_layer_projection"},
                            {"post_norm", "post_per_layer_input_norm"},
                            {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
                            {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
                            {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
                            {"ffn_gate_inp", "router.proj"},
                            {"ffn_gate_inp.scale", "router.scale"},
                            {"ffn_down_exps.scale", "router.per_expert_scale"},
                            {"ffn_gate_up_exps", "experts.switch_glu.gate_proj", fused_gate_up},
                            {"ffn_gate_exps", "experts.switch_glu.gate_proj"},
                            {"ffn_up_exps", "experts.switch_glu.up_proj"},
                            {"ffn_down_exps", "experts.switch_glu.down_proj"},
                        });

void describe_gemma4(const ModelKeys& keys, Json& config) {
  const std::vector<bool> slides = describe_gemma(keys, read_proportional_rope(keys), config);
  const std::vector<int64_t> kv_heads = keys.by_layer("attention.head_count_kv", keys.heads());
  const std::vector<int64_t> widths = keys.by_layer("feed_forward_length");
  const auto first_sliding = (std::ranges::find(slides, true) - slides.begin()) % keys.layers();
  const auto first_global = std::ranges::find(slides, false) - slides.begin();
  config["num_key_value_heads"] = kv_heads[first_sliding];
  config["head_dim"] = keys.size("attention.key_length_swa");
  config["per_layer_config"] = Json::object();
  for (size_t layer = 0; layer < slides.size(); ++layer) {
    if (slides[layer]) continue;
    config["per_layer_config"][std::to_string(layer)] = {{"head_dim", keys.head_dim()},
                                                         {"num_key_value_heads", kv_heads[layer]}};
  }
  config["attention_k_eq_v"] = !keys.has_tensor(fmt::format("blk.{}.attn_v.weight", first_global));
  config["num_kv_shared_layers"] = keys.integer("attention.shared_kv_layers", 0);
  config["intermediate_size"] = widths.front();
  config["use_double_wide_mlp"] = widths.back() != widths.front();
  config["rms_norm_eps"] = keys.number("attention.layer_norm_rms_epsilon");
  config["hidden_size_per_layer_input"] = keys.integer("embedding_length_per_layer_input", 0);
  config["vocab_size_per_layer_input"] = Json(config["vocab_size"]);
  if (!keys.has_tensor("blk.0.ffn_gate_inp.weight")) return;
  config["enable_moe_block"] = true;
  config["num_experts"] = keys.size("expert_count");
  config["top_k_experts"] = keys.size("expert_used_count");
  config["moe_intermediate_size"] = keys.size("expert_feed_forward_length");
}

constexpr auto kTranslations = std::to_array<Translation>({
    {"gemma3", "gemma3_text", describe_gemma3, kGemma3Model, kGemma3Layer},
    {"gemma4", "gemma4_text", describe_gemma4, kGemma4Model, kGemma4Layer},
    {"gpt2", "gpt2", describe_gpt2, kGpt2Model, kGpt2Layer, "h"},
    {"llama", "llama", describe_dense, kModel, kLlamaLayer},
    {"phi3", "phi3", describe_phi3, kModel, kPhi3Layer},
    {"qwen2", "qwen2", describe_dense, kModel, kLayer},
    {"qwen3", "qwen3", describe_dense, kModel, kLayer},
    {"qwen3moe", "qwen3_moe", describe_qwen3_moe, kModel, kQwen3MoeLayer},
});

int64_t vocabulary_size(const GgufModel& model) {
  constexpr std::string_view kEmbedding = "token_embd.weight";
  const auto embedding = model.tensors().find(kEmbedding);
  if (embedding == model.tensors().end() || embedding->second.entry.shape.size() != 2)
    model.metadata().refuse(kEmbedding, "no such matrix", "Use a file that holds a whole model.");
  return embedding->second.entry.shape.front();
}

void describe_generation(const Metadata& metadata, Json& config) {
  config["eos_token_id"] = stop_tokens(metadata);
  constexpr std::string_view kSuppressed = "tokenizer.ggml.suppress_tokens";
  if (metadata.has(kSuppressed)) config["suppress_tokens"] = metadata.integers(kSuppressed);
  for (const auto& [stored, standard] : {std::pair{"temp", "temperature"},
                                         {"top_k", "top_k"},
                                         {"top_p", "top_p"},
                                         {"min_p", "min_p"},
                                         {"penalty_repeat", "repetition_penalty"}}) {
    const std::string key = fmt::format("general.sampling.{}", stored);
    if (metadata.has(key)) config[standard] = metadata.number(key);
  }
  // The file lacks do_sample, and these mean nothing without it.
  config["do_sample"] = std::ranges::any_of(std::array{"temperature", "top_k", "top_p", "min_p"},
                                            [&](const char* key) { return config.contains(key); });
}

}  // namespace

const Translation& find_translation(const Metadata& metadata) {
  const std::string_view name = metadata.string("general.architecture");
  std::string supported;
  for (const Translation& translation : kTranslations) {
    if (translation.architecture == name) return translation;
    supported.append(supported.empty() ? "" : ", ").append(translation.architecture);
  }
  metadata.refuse("general.architecture", excerpt(name) + ", which is not supported",
                  fmt::format("The supported architectures are {}.", supported));
}

ConfigFile make_config(const GgufModel& model) {
  const Translation& translation = find_translation(model.metadata());
  const ModelKeys keys(model);
  Json config = {{"model_type", translation.model_type},
                 {"vocab_size", vocabulary_size(model)},
                 {"num_hidden_layers", keys.layers()},
                 {"hidden_size", keys.hidden_size()},
                 {"num_attention_heads", keys.heads()},
                 {"max_position_embeddings", keys.size("context_length")},
                 {"tie_word_embeddings", !keys.has_tensor("output.weight")},
                 {"attention_bias", keys.has_tensor("blk.0.attn_output.bias")},
                 {"is_causal", keys.integer("attention.causal", 1) != 0}};
  translation.describe(keys, config);
  describe_generation(model.metadata(), config);
  return {std::move(config), model.metadata().file()};
}

}  // namespace assay::gguf
