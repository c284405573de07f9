// Phi-3: a pre-norm decoder with fused projections, whose RoPE may turn only part of each head.

#include "models/family.hpp"
#include "models/token_tables.hpp"
#include "models/windows.hpp"

namespace assay::models {
namespace {

struct Phi3Config {
  Sizes sizes;
  Rope rope;
  float eps;
  Activation activation;
  bool tied;
  int window;
};

Rope read_rope(const ConfigFile& config, const Sizes& sizes) {
  RopeSettings settings = read_rope_settings(config, sizes.max_context);
  if (settings.kind == "su" || settings.kind == "yarn") settings.kind = "longrope";  // Its earlier names.
  if (settings.kind != "default" && settings.kind != "longrope") {
    settings.refuse_kind("The RoPE of phi3 is default or longrope.");
  }
  // The top-level field has a default, so one inside the RoPE's object never counts.
  settings.original_context = read_size(config, "original_max_position_embeddings", kMaxContext, 4096);
  return make_rope(settings, sizes.heads.dim);
}

Value self_attention(DecoderGraph& g, Value x, const Weights& w, const Phi3Config& c,
                     const Rotation& rotation) {
  const Heads& heads = c.sizes.heads;
  const Linear fused = load_linear(w["qkv_proj"], c.sizes.hidden, heads.query_width() + 2 * heads.kv_width());
  const Value mixed = rotary_attention(g, project_fused_qkv(g, x, fused, heads), heads, rotation, c.window);
  return linear(g, mixed, w["o_proj"], c.sizes.hidden);
}

Value mlp(DecoderGraph& g, Value x, const Weights& w, const Phi3Config& c) {
  const int width = c.sizes.mlp;
  const Linear fused = load_linear(w["gate_up_proj"], c.sizes.hidden, 2 * width);
  const Value inner = gated(g, x, fused.part("gate", 0, width), fused.part("up", width, width), c.activation);
  return linear(g, inner, w["down_proj"], c.sizes.hidden);
}

Value build(const Phi3Config& c, DecoderGraph& g, const Weights& root) {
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
    h = g.add(h, mlp(g, x, w["mlp"], c));
  }
  h = rms_norm(g, g.begin_head(h), model["norm"], c.eps);
  return project(g, tables.head, h);
}

}  // namespace

Architecture read_phi3(const ConfigFile& config) {
  const Sizes sizes = read_sizes(config, {.max_context = 4096});
  const Phi3Config c{
      .sizes = sizes,
      .rope = read_rope(config, sizes),
      .eps = read_epsilon(config, "rms_norm_eps", 1e-5),
      .activation = read_activation(config, "hidden_act", "silu"),
      .tied = config.boolean("tie_word_embeddings", false),
      .window = read_window(config, 0),
  };
  return {sizes, c.rope.short_context, std::bind_front(build, c)};
}

}  // namespace assay::models
