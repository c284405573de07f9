#pragma once

#include "formats/model_source.hpp"
#include "models/decoder.hpp"

namespace assay {

// Fetches config.json and its companions, and nothing else.
ConfigFile fetch_config(ModelSource& source);

// Fetches the config and refuses a model that cannot run; only then fetches the weights, unless they are to
// be random.
ModelFiles fetch_model_files(ModelSource& source, bool random_weights);

}  // namespace assay
