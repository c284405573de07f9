#pragma once

#include <filesystem>

#include "engine/generation_defaults.hpp"
#include "formats/model_source.hpp"
#include "models/decoder.hpp"

namespace assay {

// Both fetch config.json and its companions, and nothing else.
ConfigFile fetch_config(ModelSource& source);
GenerationDefaults fetch_generation_defaults(ModelSource& source, const ConfigFile& config,
                                             DefaultsScope scope);

// The tensors' shapes and types, where a format tells them without a download, as GGUF does. The result must
// not outlive the source.
std::optional<Checkpoint> preview_checkpoint(ModelSource& source);

// Fetches the config and refuses a model that cannot run; only then fetches the weights, unless they are to
// be random.
ModelFiles fetch_model_files(ModelSource& source, bool random_weights);

}  // namespace assay
