#pragma once

#include <optional>

#include "text/chat/jinja/value.hpp"

namespace assay::jinja {

// Python's str and repr.
Text to_text(const Value& value);
Text to_repr(const Value& value);

// The options of Python's json.dumps.
struct JsonStyle {
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
  bool ensure_ascii = false;
  bool sort_keys = false;
};

Text to_json(const Value& value, const JsonStyle& style);

Text escape_html(const Text& text);

}  // namespace assay::jinja
