#pragma once

#include "text/chat/jinja/value.hpp"

namespace assay::jinja {

// Python's `text % values` and `text.format(...)`, for strings, integers and fixed-point numbers.
Text format_with_percent(const Text& text, const Value& values);
Text format_with_braces(const Text& text, const List& positional, const Dict& named);

}  // namespace assay::jinja
