#pragma once

#include <algorithm>
#include <string_view>

namespace assay {

inline constexpr std::string_view kWhiteSpace = " \t\r\n";

constexpr std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

// Files that were joined have a mark at each seam, so any line may start with one.
constexpr std::string_view without_byte_order_mark(std::string_view line) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return line.starts_with(kMark) ? line.substr(kMark.size()) : line;
}

}  // namespace assay
