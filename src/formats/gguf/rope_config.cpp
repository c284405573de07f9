#include "formats/gguf/rope_config.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/json.hpp"
#include "formats/untrusted_text.hpp"

namespace assay::gguf {
namespace {

constexpr std::string_view kKind = "rope.scaling.type";
constexpr std::string_view kMagnitude = "rope.scaling.attn_factor";
constexpr std::string_view kDivisors = "rope_freqs.weight";
constexpr const char* kOtherFile = "Use the model's safetensors instead.";

// A config's lanes are int(head_dim * fraction), so half a lane more keeps rounding from losing one.
double fraction_for(int64_t lanes, int head_dim) {
  return std::min((static_cast<double>(lanes) + 0.5) / head_dim, 1.0);
}

void require_neutral(const ModelKeys& keys, std::string_view key, double neutral) {
  if (const double value = keys.number(key, neutral); value != neutral)
    keys.refuse(key, fmt::format("{}, but only {} is supported with this RoPE", value, neutral), kOtherFile);
}

// What divides every frequency.
double read_factor(const ModelKeys& keys) {
  const double factor = keys.number("rope.scaling.factor", keys.number("rope.scale_linear", 0));
  return factor == 0 || keys.string(kKind, "") == "none" ? 1 : factor;
}

int original_context(const ModelKeys& keys) {
  return keys.size("rope.scaling.original_context_length", keys.size("context_length"));
}

Json yarn(const ModelKeys& keys) {
  require_neutral(keys, "rope.scaling.yarn_ext_factor", 1);
  require_neutral(keys, "rope.scaling.yarn_log_multiplier", 0);
  Json rope = {{"rope_type", "yarn"},
               {"factor", read_factor(keys)},
               {"original_max_position_embeddings", original_context(keys)},
               {"beta_fast", keys.number("rope.scaling.yarn_beta_fast", 32)},
               {"beta_slow", keys.number("rope.scaling.yarn_beta_slow", 1)},
               {"truncate", keys.integer("rope.scaling.yarn_truncate", 1) != 0}};
  if (keys.has("rope.scaling.yarn_attn_factor"))
    rope["attention_factor"] = keys.number("rope.scaling.yarn_attn_factor");
  return rope;
}

// A divisor for each pair: one list for all lengths, as in Llama 3, or a short and a long one, as in Phi-3.
Json listed(const ModelKeys& keys, int pairs) {
  const bool is_one_list = keys.has_tensor(kDivisors);
  const auto list = [&](std::string_view name) {
    std::vector<float> divisors = keys.pair_values(is_one_list ? kDivisors : name, pairs);
    if (divisors.empty()) keys.refuse(kKind, fmt::format("longrope, but no tensor {}", name));
    for (float& divisor : divisors) divisor *= static_cast<float>(read_factor(keys));
    return divisors;
  };
  return {{"rope_type", "longrope"},
          {"short_factor", list("rope_factors_short.weight")},
          {"long_factor", list("rope_factors_long.weight")},
          {"attention_factor", keys.number(kMagnitude, 1)},
          {"original_max_position_embeddings",
           is_one_list ? keys.size("context_length") : original_context(keys)}};
}

Json scaling(const ModelKeys& keys, int pairs) {
  const std::string_view kind = keys.string(kKind, "linear");
  const bool has_lists = keys.has_tensor(kDivisors) || keys.has_tensor("rope_factors_long.weight") ||
                         keys.has_tensor("rope_factors_short.weight");
  const bool is_plain = kind == "linear" || kind == "none";
  if (kind == "longrope" || (is_plain && has_lists)) return listed(keys, pairs);
  if (has_lists || (!is_plain && kind != "yarn")) {
    keys.refuse(kKind,
                fmt::format("{}{}, which is not supported", excerpt(kind),
                            has_lists ? " with a tensor of factors" : ""),
                kOtherFile);
  }
  require_neutral(keys, kMagnitude, 1);
  if (kind == "yarn") return yarn(keys);
  if (read_factor(keys) == 1) return {{"rope_type", "default"}};
  return {{"rope_type", "linear"}, {"factor", read_factor(keys)}};
}

}  // namespace

Json read_rope(const ModelKeys& keys, bool may_be_partial) {
  const int head_dim = keys.head_dim();
  if (!may_be_partial) require_neutral(keys, "rope.dimension_count", head_dim);
  const int lanes = keys.size("rope.dimension_count", head_dim);
  if (lanes > head_dim)
    keys.refuse("rope.dimension_count", fmt::format("{}, but a head has {} lanes", lanes, head_dim));
  Json rope = scaling(keys, lanes / 2);
  rope["rope_theta"] = keys.number("rope.freq_base", 1e4);
  rope["partial_rotary_factor"] = fraction_for(lanes, head_dim);
  return rope;
}

Json read_local_rope(const ModelKeys& keys) {
  require_neutral(keys, "rope.dimension_count_swa", keys.size("attention.key_length_swa", keys.head_dim()));
  return {{"rope_type", "default"}, {"rope_theta", keys.number("rope.freq_base_swa", 1e4)}};
}

Json read_proportional_rope(const ModelKeys& keys) {
  constexpr float kStill = 1e29F;  // The converter writes 1e30.
  const int head_dim = keys.head_dim();
  const std::vector<float> divisors = keys.pair_values(kDivisors, head_dim / 2);
  const auto still = std::ranges::find_if(divisors, [](float divisor) { return divisor != 1; });
  if (divisors.empty() || !std::all_of(still, divisors.end(), [](float divisor) { return divisor > kStill; }))
    return read_rope(keys);
  require_neutral(keys, "rope.dimension_count", head_dim);
  require_neutral(keys, kMagnitude, 1);
  if (keys.string(kKind, "") == "yarn") keys.refuse(kKind, "yarn on a proportional RoPE", kOtherFile);
  return {{"rope_type", "proportional"},
          {"rope_theta", keys.number("rope.freq_base", 1e4)},
          {"factor", read_factor(keys)},
          {"partial_rotary_factor", fraction_for(2 * (still - divisors.begin()), head_dim)}};
}

}  // namespace assay::gguf
