#pragma once

#include <string_view>

#include "base/json_fwd.hpp"

namespace assay {

// As parse_json, for what Python's json.dump writes: a bare NaN, Infinity or -Infinity becomes a string.
Json parse_python_json(std::string_view text, std::string_view source);

}  // namespace assay
