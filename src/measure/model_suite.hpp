#pragma once

#include "measure/bench.hpp"
#include "measure/model_cases.hpp"

namespace assay {

// Loads the model and times its prefill and decode. Sizes that cannot run are refused before the load.
Report run_model_suite(Bench& bench, const ModelFiles& model, EngineOptions options, const ModelSizes& sizes);

}  // namespace assay
