#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace assay {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Utf8Character {
  enum class State { valid, invalid, incomplete };  // Incomplete: more bytes could make it valid.
  char32_t code = kReplacementCharacter;
  int length = 1;  // Unless valid: the bytes that one U+FFFD stands for.
  State state = State::invalid;
};

// The character at the start of `text`, which is not empty.
Utf8Character first_character(std::string_view text);

void append_utf8(std::string& out, char32_t code);

// The offset of the first byte that is not part of a valid character, or npos.
size_t find_invalid_utf8(std::string_view text);

// Throws an error that names `source` and the offset of the first bad byte.
void require_utf8(std::string_view text, std::string_view source);

// Replaces each maximal invalid stretch by U+FFFD, as Python and Rust do.
std::string repair_utf8(std::string_view bytes);

// A saved file's bytes as UTF-8: drops a byte-order mark, converts UTF-16 that has one, refuses the rest.
std::string decode_saved_text(std::string bytes, std::string_view source);

}  // namespace assay
