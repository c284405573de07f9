// Qwen2 and Qwen2.5: a pre-norm decoder with biases on q, k and v, whose later layers may slide.

#include "models/family.hpp"
#include "models/token_tables.hpp"
#include "models/windows.hpp"

namespace assay::models {
namespace {

struct Qwen2Config {
  Sizes sizes;
  Rope rope;
  float eps;
  Activation activation;
  bool tied;
  std::vector<int> windows;
};

Value self_attention(DecoderGraph& g, Value x, const Weights& w, const Qwen2Config& c,
                     const Rotation& rotation, int window) {
  const Qkv qkv = project_qkv(g, x, w, c.sizes.heads, Bias::added);
  const Value mixed = rotary_attention(g, qkv, c.sizes.heads, rotation, window);
  return linear(g, mixed, w["o_proj"], c.sizes.hidden);
}

Value build(const Qwen2Config& c, DecoderGraph& g, const Weights& root) {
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

Architecture read_qwen2(const ConfigFile& config) {
  const Sizes sizes = read_sizes(config, {.kv_heads = 32, .max_context = 32768});
  const Qwen2Config c{
      .sizes = sizes,
      .rope = read_whole_head_rope(config, sizes),
      .eps = read_epsilon(config, "rms_norm_eps", 1e-6),
      .activation = read_activation(config, "hidden_act", "silu"),
      .tied = config.boolean("tie_word_embeddings", false),
      .windows = read_opt_in_windows(config, sizes.layers),
  };
  return {sizes, c.rope.short_context, std::bind_front(build, c)};
}

}  // namespace assay::models
