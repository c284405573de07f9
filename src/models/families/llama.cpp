// Llama and SmolLM2: a pre-norm decoder with RoPE and a gated MLP.

#include "models/family.hpp"
#include "models/token_tables.hpp"

namespace assay::models {
namespace {

struct LlamaConfig {
  Sizes sizes;
  Rope rope;
  float eps;
  Activation activation;
  bool tied;
  Bias attention_bias;
  Bias mlp_bias;
};

Value self_attention(DecoderGraph& g, Value x, const Weights& w, const LlamaConfig& c,
                     const Rotation& rotation) {
  const Qkv qkv = project_qkv(g, x, w, c.sizes.heads, c.attention_bias);
  const Value mixed = rotary_attention(g, qkv, c.sizes.heads, rotation);
  return linear(g, mixed, w["o_proj"], c.sizes.hidden, c.attention_bias);
}

Value build(const LlamaConfig& c, DecoderGraph& g, const Weights& root) {
  const Weights model = root.optional_prefix("model");
  const TokenTables tables = load_token_tables(model["embed_tokens"], root["lm_head"], c.sizes, c.tied);
  const Rotation rotation = g.rotation(c.rope);
  Value h = look_up(g, tables.embedding, g.tokens());
  for (int layer = 0; layer < c.sizes.layers; ++layer) {
    const Weights w = model["layers"][layer];
    g.set_label({Role::attn_qkv, layer});
    Value x = rms_norm(g, h, w["input_layernorm"], c.eps);
    h = g.add(h, self_attention(g, x, w["self_attn"], c, rotation));
    g.set_label({Role::mlp, layer});
    x = rms_norm(g, h, w["post_attention_layernorm"], c.eps);
    h = g.add(h, gated_mlp(g, x, w["mlp"], c.sizes.mlp, c.activation, c.mlp_bias));
  }
  h = rms_norm(g, g.begin_head(h), model["norm"], c.eps);
  return project(g, tables.head, h);
}

}  // namespace

Architecture read_llama(const ConfigFile& config) {
  const Sizes sizes = read_sizes(config, {.max_context = 2048});
  const LlamaConfig c{
      .sizes = sizes,
      .rope = read_whole_head_rope(config, sizes),
      .eps = read_epsilon(config, "rms_norm_eps", 1e-6),
      .activation = read_activation(config, "hidden_act", "silu"),
      .tied = config.boolean("tie_word_embeddings", false),
      .attention_bias = bias_if(config.boolean("attention_bias", false)),
      .mlp_bias = bias_if(config.boolean("mlp_bias", false)),
  };
  return {sizes, c.rope.short_context, std::bind_front(build, c)};
}

}  // namespace assay::models
