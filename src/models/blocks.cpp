#include "models/blocks.hpp"

#include "base/error.hpp"
#include "base/tensor_views.hpp"

namespace assay::models {
namespace {

int width_of(const Graph& g, Value x) { return static_cast<int>(g.shape(x).columns()); }

Value weight_of(Graph& g, const Linear& layer) { return g.parameter(layer.name + ".weight", layer.weight); }

Value vector_parameter(Graph& g, const Weights& place, int size, RandomFill fill) {
  return g.parameter(place.name(), place.tensor({size}, fill));
}

}  // namespace

Linear Linear::part(std::string_view part_name, int first, int count) const {
  return {.name = fmt::format("{}[{}]", name, part_name),
          .weight = sliced(weight, first, count),
          .bias = bias ? sliced(bias, first, count) : nullptr};
}

Linear load_linear(const Weights& w, int inputs, int outputs, Bias bias) {
  return {.name = w.name(),
          .weight = w["weight"].tensor({outputs, inputs}, RandomFill::matrix(inputs)),
          .bias = bias == Bias::added ? w["bias"].tensor({outputs}, RandomFill::bias()) : nullptr};
}

Value project(DecoderGraph& g, const Linear& layer, Value x) {
  const Value rounded = g.round(x, g.options().activations);
  const Value product = g.matmul(rounded, weight_of(g, layer));
  return layer.bias ? g.add(product, g.parameter(layer.name + ".bias", layer.bias)) : product;
}

Value linear(DecoderGraph& g, Value x, const Weights& w, int outputs, Bias bias) {
  return project(g, load_linear(w, width_of(g, x), outputs, bias), x);
}

Value look_up(DecoderGraph& g, const Linear& table, Value ids) { return g.gather(weight_of(g, table), ids); }

Value rms_norm(DecoderGraph& g, Value x, const Weights& w, float eps) {
  return head_rms_norm(g, x, w, width_of(g, x), eps);
}

Value head_rms_norm(DecoderGraph& g, Value x, const Weights& w, int head_dim, float eps) {
  return g.rms_norm(x, vector_parameter(g, w["weight"], head_dim, RandomFill::gain()), eps);
}

Value layer_norm(DecoderGraph& g, Value x, const Weights& w, float eps) {
  const Value gain = vector_parameter(g, w["weight"], width_of(g, x), RandomFill::gain());
  const Value bias = vector_parameter(g, w["bias"], width_of(g, x), RandomFill::bias());
  return g.layer_norm(x, gain, bias, eps);
}

Qkv project_qkv(DecoderGraph& g, Value x, const Weights& w, const Heads& heads, Bias bias) {
  return {.q = linear(g, x, w["q_proj"], heads.query_width(), bias),
          .k = linear(g, x, w["k_proj"], heads.kv_width(), bias),
          .v = linear(g, x, w["v_proj"], heads.kv_width(), bias)};
}

Qkv project_fused_qkv(DecoderGraph& g, Value x, const Linear& fused, const Heads& heads) {
  const int query = heads.query_width();
  const int kv = heads.kv_width();
  return {.q = project(g, fused.part("q", 0, query), x),
          .k = project(g, fused.part("k", query, kv), x),
          .v = project(g, fused.part("v", query + kv, kv), x)};
}

Value rotary_attention(DecoderGraph& g, const Qkv& qkv, const Heads& heads, const Rotation& rotation,
                       int window) {
  g.set_role(Role::attention);
  const LayerCache cache = g.write_cache(g.rotate(qkv.k, rotation), qkv.v, heads, window);
  const Value mixed = g.attend(g.rotate(qkv.q, rotation), cache, heads.scale());
  g.set_role(Role::attn_out);
  return mixed;
}

Value gated(DecoderGraph& g, Value x, const Linear& gate, const Linear& up, Activation activation) {
  const Value opening = g.activate(project(g, gate, x), activation);
  return g.multiply(opening, project(g, up, x));
}

Value gated_mlp(DecoderGraph& g, Value x, const Weights& w, int width, Activation activation, Bias bias) {
  const int hidden = width_of(g, x);
  const Linear gate = load_linear(w["gate_proj"], hidden, width, bias);
  const Linear up = load_linear(w["up_proj"], hidden, width, bias);
  return linear(g, gated(g, x, gate, up, activation), w["down_proj"], hidden, bias);
}

}  // namespace assay::models
