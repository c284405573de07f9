#pragma once

#include <string_view>

#include "text/chat/jinja/syntax.hpp"

namespace assay::jinja {

// Parses valid UTF-8. On an error, `line` says where it is.
Block parse(std::string_view source, int& line);

}  // namespace assay::jinja
