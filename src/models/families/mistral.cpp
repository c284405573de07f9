// Mistral: a pre-norm decoder whose attention may slide, with no biases.

#include "models/family.hpp"
#include "models/token_tables.hpp"
#include "models/windows.hpp"

namespace assay::models {
namespace {

struct MistralConfig {
  Sizes sizes;
  Rope rope;
  float eps;
  Activation activation;
  bool tied;
  std::vector<int> windows;
};

Value self_attention(DecoderGraph& g, Value x, const Weights& w, const MistralConfig& c,
                     const Rotation& rotation, int window) {
  const Qkv qkv = project_qkv(g, x, w, c.sizes.heads);
  const Value mixed = rotary_attention(g, qkv, c.sizes.heads, rotation, window);
  return linear(g, mixed, w["o_proj"], c.sizes.hidden);
}

Value build(const MistralConfig& c, DecoderGraph& g, const Weights& root) {
  const Weights model = root.optional_prefix("model");
  const TokenTables tables = load_token_tables(model["embed_tokens"], root["lm_head"], c.sizes, c.tied);
  const Rotation rotation = g.rotation(c.rope);
  Value h = look_up(g, tables.embedding, g.tokens());
  for (int layer = 0; layer < c.sizes.layers; ++layer) {
    const Weights w = model["layers"][layer];
    g.set_label({Role::attn_qkv, layer});
    Value x = rms_norm(g, h, w["input_layernorm"], c.eps);
    h = g.add(h, self_attention(g, x, w["self_attn"], c, rotation, c.windows[layer]));
    g.set_label({Role::mlp, layer});
    x = rms_norm(g, h, w["post_attention_layernorm"], c.eps);
    h = g.add(h, gated_mlp(g, x, w["mlp"], c.sizes.mlp, c.activation));
  }
  h = rms_norm(g, g.begin_head(h), model["norm"], c.eps);
  return project(g, tables.head, h);
}

}  // namespace

Architecture read_mistral(const ConfigFile& config) {
  const Sizes sizes = read_sizes(config, {.kv_heads = 8, .max_context = 131072});
  const MistralConfig c{
      .sizes = sizes,
      .rope = read_whole_head_rope(config, sizes),
      .eps = read_epsilon(config, "rms_norm_eps", 1e-6),
      .activation = read_activation(config, "hidden_act", "silu"),
      .tied = config.boolean("tie_word_embeddings", false),
      .windows = read_layer_windows(config, sizes.layers, read_window(config, 4096), /*first_sliding=*/0),
  };
  return {sizes, c.rope.short_context, std::bind_front(build, c)};
}

}  // namespace assay::models
