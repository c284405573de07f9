#pragma once

#include <string_view>

#include "models/weights.hpp"

// The text model inside a wrapper that also sees or hears.
namespace assay::models {

// A wrapper's text_config, which must be of `model_type` if it names one.
ConfigFile read_text_config(const ConfigFile& wrapper, std::string_view model_type);

struct TextModel {
  Weights model;  // Holds embed_tokens, layers and norm.
  Weights head;
};

// Finds the text model under any prefix that it is saved with, wrapped or alone, and skips the vision and
// audio tensors.
TextModel find_text_model(const Weights& root);

}  // namespace assay::models
