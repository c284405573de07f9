#include "models/multimodal.hpp"

#include "base/error.hpp"
#include "formats/untrusted_text.hpp"
#include "models/config_fields.hpp"

namespace assay::models {
namespace {

Weights find_layers(const Weights& root) {
  for (const char* prefix : {"model.language_model", "language_model.model", "language_model", "model"}) {
    if (root[prefix]["layers"].holds_tensors()) return root[prefix];
  }
  if (root["layers"].holds_tensors()) return root;
  return root[root.files().config.has("text_config") ? "model.language_model" : "model"];
}

}  // namespace

ConfigFile read_text_config(const ConfigFile& wrapper, std::string_view model_type) {
  if (!wrapper.has("text_config")) wrapper.refuse("text_config", "no value", kRestoreConfig);
  ConfigFile text = wrapper.section("text_config");
  if (const std::string type = text.string("model_type", std::string(model_type)); type != model_type) {
    text.refuse("model_type", fmt::format("{}, where this wrapper holds {}", excerpt(type), model_type),
                kRestoreConfig);
  }
  return text;
}

TextModel find_text_model(const Weights& root) {
  for (const char* module : {"audio_tower", "embed_audio", "embed_vision", "multi_modal_projector",
                             "vision_embedder", "vision_tower"}) {
    root[module].skip_module();
    root["model"][module].skip_module();
  }
  const Weights inner_head = root["language_model.lm_head"];
  return {find_layers(root), inner_head["weight"].is_stored() ? inner_head : root["lm_head"]};
}

}  // namespace assay::models
