#include "text/tokenizer/scanners.hpp"

#include "text/tokenizer/characters.hpp"

namespace assay::tokenization {
namespace {

constexpr uint8_t kMainClasses = kLetter | kNumber | kSpace | kOther;

bool is_line_break(char32_t code) { return code == '\r' || code == '\n'; }

// The alternatives that the regexes are made of. Each takes a position and gives the end of its match.
class Scan {
 public:
  explicit Scan(std::string_view text) : text_(text) {}

  size_t gpt2(size_t at) const {
    if (text_[at] == '\'') {
      if (const size_t end = contraction(at, /*any_case=*/false); end != at) return end;
    }
    const size_t body = text_[at] == ' ' ? at + 1 : at;
    const uint8_t kind = class_at(body);
    return kind == kSpace ? spaces(at, skip(at, kSpace)) : skip(body, kind);
  }

  size_t llama3(size_t at, int max_digits) const {
    const Character first = character_at(text_, at);
    const uint8_t kind = classes_.of(first.code) & kMainClasses;
    const size_t second = at + first.length;
    if (kind == kLetter) return skip(second, kLetter);
    if (kind == kNumber) return digits(at, max_digits);
    if (first.code == '\'') {
      if (const size_t end = contraction(at, /*any_case=*/true); end != at) return end;
    }
    const uint8_t second_kind = class_at(second);
    if (second_kind == kLetter && !is_line_break(first.code)) return skip(second, kLetter);
    if (kind == kOther || (first.code == ' ' && second_kind == kOther))
      return line_breaks(skip(second, kOther));

    const size_t run_end = skip(second, kSpace);
    for (size_t end = run_end; end > at; --end) {
      if (is_line_break(byte_at(end - 1))) return end;
    }
    return spaces(at, run_end);
  }

 private:
  uint8_t byte_at(size_t at) const { return at < text_.size() ? text_[at] : 0; }

  // The end of the text counts as a space.
  uint8_t class_at(size_t at) const {
    return at < text_.size() ? classes_.of(character_at(text_, at).code) & kMainClasses : kSpace;
  }

  size_t skip(size_t at, uint8_t kind) const { return classes_.skip(text_, at, kind); }

  // 's|'t|'re|'ve|'m|'ll|'d, at an apostrophe. No match gives `at`.
  size_t contraction(size_t at, bool any_case) const {
    constexpr std::string_view kLongS = "\u017F";  // Folds to s.
    if (any_case && text_.substr(at + 1).starts_with(kLongS)) return at + 1 + kLongS.size();
    const int fold = any_case ? 0x20 : 0;
    const int first = byte_at(at + 1) | fold;
    const int second = byte_at(at + 2) | fold;
    if (first == 's' || first == 't' || first == 'm' || first == 'd') return at + 2;
    if (((first == 'r' || first == 'v') && second == 'e') || (first == 'l' && second == 'l')) return at + 3;
    return at;
  }

  // \p{N}{0,most}
  size_t digits(size_t at, int most) const {
    for (int i = 0; i < most && class_at(at) == kNumber; ++i) at += character_at(text_, at).length;
    return at;
  }

  // [\r\n]*
  size_t line_breaks(size_t at) const {
    while (is_line_break(byte_at(at))) ++at;
    return at;
  }

  // \s+(?!\S)|\s+ on a run of spaces, which leaves the last one to the word that follows.
  size_t spaces(size_t at, size_t run_end) const {
    if (run_end == text_.size()) return run_end;
    const size_t last = run_end - character_before(text_, run_end).length;
    return last > at ? last : run_end;
  }

  const CharacterClasses& classes_ = CharacterClasses::get();
  std::string_view text_;
};

class Gpt2Scanner final : public Pattern {
 public:
  void for_each_match(std::string_view text, RegexBudget&,
                      FunctionRef<void(ByteRange)> visit) const override {
    const Scan scan(text);
    for (size_t at = 0; at < text.size();) {
      const size_t end = scan.gpt2(at);
      visit({at, end});
      at = end;
    }
  }
};

class Llama3Scanner final : public Pattern {
 public:
  explicit Llama3Scanner(int max_digits) : max_digits_(max_digits) {}

  void for_each_match(std::string_view text, RegexBudget&,
                      FunctionRef<void(ByteRange)> visit) const override {
    const Scan scan(text);
    for (size_t at = 0; at < text.size();) {
      const size_t end = scan.llama3(at, max_digits_);
      visit({at, end});
      at = end;
    }
  }

 private:
  int max_digits_;
};

class ThreeDigitScanner final : public Pattern {
 public:
  void for_each_match(std::string_view text, RegexBudget&,
                      FunctionRef<void(ByteRange)> visit) const override {
    size_t digits = 0;
    for (size_t at = 0; at < text.size(); ++at) {
      digits = text[at] >= '0' && text[at] <= '9' ? digits + 1 : 0;
      if (digits == 3) {
        visit({at - 2, at + 1});
        digits = 0;
      }
    }
  }
};

class WordScanner final : public Pattern {
 public:
  void for_each_match(std::string_view text, RegexBudget&,
                      FunctionRef<void(ByteRange)> visit) const override {
    const CharacterClasses& classes = CharacterClasses::get();
    const auto kind_at = [&](size_t at) {
      return classes.of(character_at(text, at).code) & (kWord | kSpace);
    };
    for (size_t at = 0; at < text.size();) {
      const size_t begin = at;
      const int kind = kind_at(at);
      while (at < text.size() && kind_at(at) == kind) at += character_at(text, at).length;
      if (kind != kSpace) visit({begin, at});
    }
  }
};

}  // namespace

PatternPtr scanner_for(std::string_view regex) {
  if (regex == kGpt2Regex) return std::make_shared<Gpt2Scanner>();
  if (regex == kLlama3Regex) return std::make_shared<Llama3Scanner>(3);
  if (regex == kQwenRegex) return std::make_shared<Llama3Scanner>(1);
  if (regex == kFalconRegex) return std::make_shared<ThreeDigitScanner>();
  return nullptr;
}

PatternPtr word_scanner() { return std::make_shared<WordScanner>(); }

}  // namespace assay::tokenization
