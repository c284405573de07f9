#include "text/tokenizer/characters.hpp"

#include <span>

#include "text/tokenizer/regex.hpp"

namespace assay::tokenization {

const CharacterClasses& CharacterClasses::get() {
  static const CharacterClasses classes;
  return classes;
}

CharacterClasses::CharacterClasses() : table_(0x110000, kOther) {
  const auto add = [&](std::string_view property, uint8_t added, uint8_t removed = 0) {
    for_each_code_range(property, [&](char32_t first, char32_t last) {
      for (uint8_t& classes : std::span(table_).subspan(first, last - first + 1)) {
        classes = (classes | added) & ~removed;
      }
    });
  };
  add("L", kLetter, kOther);
  add("N", kNumber, kOther);
  add("Space", kSpace, kOther);
  add("P", kPunctuation);
  for (const char symbol : std::string_view("$+<=>^`|~")) table_[symbol] |= kPunctuation;
  add("M", kMark | kWord);
  for (const std::string_view property : {"Alphabetic", "Nd", "Pc", "Join_Control"}) add(property, kWord);
}

size_t CharacterClasses::skip_back(std::string_view text, uint8_t classes) const {
  size_t end = text.size();
  while (end > 0) {
    const Character character = character_before(text, end);
    if ((of(character.code) & classes) == 0) break;
    end -= character.length;
  }
  return end;
}

}  // namespace assay::tokenization
