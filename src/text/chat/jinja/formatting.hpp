#pragma once

#include "text/chat/jinja/value.hpp"

namespace assay::jinja {

// Python's `pattern % values` and `pattern.format(...)`, for strings, integers and fixed-point numbers.
Text format_with_percent(const Text& pattern, const Value& values);
Text format_with_braces(const Text& pattern, const List& positional, const Dict& named);

// The present time through strftime, in English. SOURCE_DATE_EPOCH replaces the clock, in UTC.
Text format_now(const Text& pattern);

}  // namespace assay::jinja
