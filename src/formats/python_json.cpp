#include "formats/python_json.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/json.hpp"

namespace assay {
namespace {

// Strings, because null would pass for absent, and so for a default.
std::string quote_non_finite_numbers(std::string_view text) {
  constexpr std::array<std::string_view, 3> kWords = {"NaN", "Infinity", "-Infinity"};
  std::string json;
  json.reserve(text.size());
  bool in_string = false;
  while (!text.empty()) {
    const auto* word = std::ranges::find_if(kWords, [&](std::string_view w) { return text.starts_with(w); });
    if (!in_string && word != kWords.end()) {
      json.append("\"").append(*word).append("\"");
      text.remove_prefix(word->size());
      continue;
    }
    if (text.front() == '"') in_string = !in_string;
    const std::string_view piece = text.substr(0, in_string && text.front() == '\\' ? 2 : 1);
    json += piece;
    text.remove_prefix(piece.size());
  }
  return json;
}

}  // namespace

Json parse_python_json(std::string_view text, std::string_view source) {
  return parse_json(quote_non_finite_numbers(text), source);
}

}  // namespace assay
