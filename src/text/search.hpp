#pragma once

#include <cstring>
#include <string_view>

namespace assay {

// As text.find(needle, from), but in linear time on any input. `needle` is not empty, and `from` is at most
// the size of `text`.
inline size_t find_bytes(std::string_view text, std::string_view needle, size_t from = 0) {
  // The plain search is the faster one while it has only a few bytes to compare at each place.
  constexpr size_t kShortNeedleBytes = 16;
  if (needle.size() <= kShortNeedleBytes) return text.find(needle, from);
  if (needle.size() > text.size() - from) return std::string_view::npos;
  const void* found = memmem(text.data() + from, text.size() - from, needle.data(), needle.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

}  // namespace assay
