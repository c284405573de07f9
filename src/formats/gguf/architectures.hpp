#pragma once

#include <span>
#include <string_view>

#include "base/json_fwd.hpp"
#include "formats/gguf/gguf_model.hpp"

// How each GGUF architecture maps to a `transformers` family.
namespace assay::gguf {

// What the converter did to a tensor.
enum class Change {
  none,
  interleaved_queries,  // Each head's two halves are interleaved, so that RoPE pairs neighbours.
  interleaved_keys,
  transposed,  // Of the weight alone.
  plus_one,
  fused_gate_up,  // Each matrix has the rows of gate_proj, then those of up_proj.
};

// A tensor, or a module whose `.weight` and `.bias` keep their endings.
struct Renaming {
  std::string_view stored;
  std::string_view standard;
  Change change = Change::none;
};

class ModelKeys;

struct Translation {
  std::string_view architecture;
  std::string_view model_type;
  // Adds the family's own keys to a config that has those of all decoders.
  void (*describe)(const ModelKeys&, Json& config);
  // Of several renamings for one name, the first counts. Those of layers follow `blk.N.` and `LAYERS.N.`.
  std::span<const Renaming> model_names;
  std::span<const Renaming> layer_names;
  std::string_view layers = "model.layers";
};

// Refuses an architecture that has none.
const Translation& find_translation(const Metadata& metadata);

ConfigFile make_config(const GgufModel& model);

}  // namespace assay::gguf
