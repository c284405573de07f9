#pragma once

#include <string>

#include "models/config_fields.hpp"

namespace assay::models {

// What a config says about RoPE, whichever way it spells it. A family may adjust this before make_rope.
struct RopeSettings {
  ConfigFile fields;  // The object that holds the kind's own fields.
  std::string kind;
  double theta = 0;
  double rotary_fraction = 1;
  int original_context = 0;  // What the model was trained on before its RoPE was scaled.
  int max_context = 0;

  [[noreturn]] void refuse_kind(std::string remedy) const;
};

struct Rope {
  op::Rope layout;
  op::RopeTable short_table;
  op::RopeTable long_table;  // Only longrope has a second table, for contexts beyond short_context.
  int short_context = 0;
  int max_context = 0;

  // One table serves every position, so that a token's logits do not depend on how long its sequence grows.
  const op::RopeTable& table_for(int context) const {
    return context > short_context ? long_table : short_table;
  }
};

RopeSettings read_rope_settings(const ConfigFile& config, int max_context);
Rope make_rope(const RopeSettings& settings, int head_dim);

// Both steps, for a family that pairs lanes across the whole head.
Rope read_whole_head_rope(const ConfigFile& config, const Sizes& sizes);

// The object in rope_parameters for one type of layer, such as full_attention. It is empty if absent.
ConfigFile rope_fields_of(const ConfigFile& config, std::string_view layer_type);
// From such an object, for whole heads. Its rope_theta must be there unless `theta` stands in.
Rope read_layer_rope(const ConfigFile& config, const ConfigFile& fields, std::optional<double> theta,
                     int head_dim, int max_context);
double read_theta(const ConfigFile& config, std::string_view key, std::optional<double> fallback);

}  // namespace assay::models
