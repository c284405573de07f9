#pragma once

#include <string>

#include "text/tokenizer/json_node.hpp"

namespace assay::tokenization {

// The settings that the Metaspace pre-tokenizer and decoder share.
struct Metaspace {
  enum class Prepend { always, first, never };

  std::string replacement;
  Prepend prepend = Prepend::always;
  bool split = true;
};

inline Metaspace read_metaspace(JsonNode node) {
  Metaspace metaspace{.replacement = std::string(node["replacement"].character()),
                      .split = node.flag("split", true)};
  const std::string_view scheme = node.text("prepend_scheme", "always");
  if (scheme == "never" || !node.flag("add_prefix_space", true)) {
    metaspace.prepend = Metaspace::Prepend::never;
  } else if (scheme == "first") {
    metaspace.prepend = Metaspace::Prepend::first;
  } else if (scheme != "always") {
    node["prepend_scheme"].refuse_name("always, first or never");
  }
  return metaspace;
}

}  // namespace assay::tokenization
