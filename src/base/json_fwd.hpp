#pragma once

#include <nlohmann/json_fwd.hpp>

namespace assay {

// Keeps key order, which templates can see. A look-up by key is linear, so large maps need another type.
using Json = nlohmann::ordered_json;

}  // namespace assay
