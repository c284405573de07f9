#pragma once

#include <filesystem>

#include "engine/generation_defaults.hpp"
#include "formats/model_source.hpp"
#include "models/decoder.hpp"

namespace assay {

// Whether a folder has this entry. A broken link counts, so that it is reported and not taken for absent.
bool is_listed(const std::filesystem::path& path);

// Both fetch config.json and its companions, and nothing else.
ConfigFile fetch_config(ModelSource& source);
GenerationDefaults fetch_generation_defaults(ModelSource& source, const ConfigFile& config,
                                             DefaultsScope scope);

// Fetches the config and refuses a model that cannot run; only then fetches the weights, unless they are to
// be random.
ModelFiles fetch_model_files(ModelSource& source, bool random_weights);

}  // namespace assay
