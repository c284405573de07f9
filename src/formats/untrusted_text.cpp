#include "formats/untrusted_text.hpp"

#include <algorithm>

#include "base/utf8.hpp"

namespace assay {
namespace {

bool is_control(char32_t code) { return code < 0x20 || (code >= 0x7F && code < 0xA0); }

}  // namespace

std::string excerpt(std::string_view text) {
  constexpr size_t kMaxBytes = 200;
  std::string shown;
  while (!text.empty() && shown.size() < kMaxBytes) {
    const Utf8Character character = first_character(text);
    append_utf8(shown, is_control(character.code) ? kReplacementCharacter : character.code);
    text.remove_prefix(character.length);
  }
  return text.empty() ? shown : shown + "...";
}

bool stays_inside_folder(std::string_view name) {
  if (std::ranges::any_of(name, [](unsigned char c) { return c < 0x20 || c == '\\'; })) return false;
  while (true) {
    const size_t slash = name.find('/');
    const std::string_view part = name.substr(0, slash);
    if (part.empty() || part == "." || part == "..") return false;
    if (slash == std::string_view::npos) return true;
    name.remove_prefix(slash + 1);
  }
}

}  // namespace assay
