#include "formats/quantized/name_list.hpp"

#include <algorithm>
#include <bitset>

namespace assay::quantized {
namespace {

constexpr size_t kMaxNameBytes = 255;
constexpr size_t kMaxExpressionBytes = 1024;  // Also bounds the recursion.
constexpr int kMaxSteps = 1'000'000;

using Places = std::bitset<kMaxNameBytes + 1>;
using Letters = std::bitset<256>;

Letters letters_between(unsigned char first, unsigned char last) {
  Letters letters;
  for (int letter = first; letter <= last; ++letter) letters.set(letter);
  return letters;
}

// Interprets an expression as it parses it. Each piece maps the places in the name where it may start to
// those where it may end, so there is no backtracking.
class Matcher {
 public:
  Matcher(std::string_view name, int& steps) : name_(name), steps_(steps) {}

  bool matches_start(std::string_view expression) {
    if (steps_ > kMaxSteps) return false;
    rest_ = expression;
    failed_ = expression.size() > kMaxExpressionBytes || name_.size() > kMaxNameBytes;
    const Places ends = alternatives(Places(1));
    return ends.any() && rest_.empty() && !failed_;
  }

 private:
  bool accept(std::string_view text) {
    const bool found = !failed_ && rest_.starts_with(text);
    if (found) rest_.remove_prefix(text.size());
    return found;
  }

  char next() {
    failed_ |= rest_.empty();
    if (failed_) return 0;
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  Places alternatives(const Places& starts) {
    Places ends;
    do {
      Places places = starts;
      while (!failed_ && !rest_.empty() && rest_.front() != '|' && rest_.front() != ')')
        places = repeated(places);
      ends |= places;
    } while (accept("|"));
    return ends;
  }

  // The commonest piece by far, so it takes one step in place of one for each letter.
  Places any_text(Places places) {
    failed_ |= ++steps_ > kMaxSteps;
    accept("?");
    for (size_t shift = 1; shift <= name_.size(); shift *= 2) places |= places << shift;
    return places & ~Places() >> (kMaxNameBytes - name_.size());
  }

  Places repeated(const Places& starts) {
    if (accept(".*")) return any_text(starts);
    const std::string_view piece = rest_;
    Places ends = atom(starts);
    const bool may_repeat = rest_.starts_with('*') || rest_.starts_with('+');
    for (Places fresh = ends; may_repeat && fresh.any() && !failed_; ends |= fresh) {
      rest_ = piece;
      fresh = atom(fresh) & ~ends;
    }
    if (accept("*") || accept("?")) {
      ends |= starts;
    } else if (!accept("+")) {
      return ends;
    }
    accept("?");  // Laziness does not change whether there is a match.
    return ends;
  }

  Places atom(const Places& starts) {
    failed_ |= ++steps_ > kMaxSteps;
    if (accept("^")) return starts & Places(1);
    if (accept("$")) return starts & Places(1) << name_.size();
    if (accept("(?:") || accept("(")) {
      const Places ends = alternatives(starts);
      failed_ |= !accept(")");
      return ends;
    }
    failed_ |= rest_.substr(0, 1).find_first_of("*+?{") == 0;
    const Letters letters = accept(".") ? ~Letters() : accept("[") ? letter_class() : letter();
    Places ends;
    if (failed_ || starts.none()) return ends;
    for (size_t i = 0; i < name_.size(); ++i)
      ends[i + 1] = starts[i] && letters[static_cast<unsigned char>(name_[i])];
    return ends;
  }

  Letters letter() {
    if (accept("\\d")) return letters_between('0', '9');
    if (accept("\\w"))
      return (letters_between('0', '9') | letters_between('a', 'z') | letters_between('A', 'Z')).set('_');
    const bool is_escaped = accept("\\");
    const auto value = static_cast<unsigned char>(next());
    failed_ |= is_escaped && (letters_between('a', 'z') | letters_between('A', 'Z'))[value];
    return Letters().set(value);
  }

  Letters letter_class() {
    const bool is_negated = accept("^");
    Letters letters;
    while (!failed_ && !accept("]")) {
      ++steps_;
      if (rest_.size() > 2 && rest_[1] == '-' && rest_[2] != ']') {
        letters |= letters_between(rest_[0], rest_[2]);
        rest_.remove_prefix(3);
      } else {
        letters |= letter();
      }
    }
    return is_negated ? ~letters : letters;
  }

  std::string_view name_;
  std::string_view rest_;
  bool failed_ = false;
  int& steps_;  // Over all expressions.
};

std::string glob_expression(std::string_view glob) {
  constexpr std::string_view kSpecial = "\\.[]()|+?^${";
  std::string expression;
  for (const char letter : glob) {
    if (letter == '*') expression += '.';
    if (kSpecial.find(letter) != std::string_view::npos) expression += '\\';
    expression += letter;
  }
  return expression;
}

}  // namespace

std::string_view bare_name(std::string_view module) {
  while (module.starts_with("model.") || module.starts_with("language_model."))
    module.remove_prefix(module.find('.') + 1);
  return module;
}

NameList::NameList(const std::vector<std::string>& entries, Syntax syntax) {
  for (const std::string& entry : entries) {
    if (syntax == Syntax::fragments) {
      expressions_.push_back(".*" + glob_expression(bare_name(entry)));
    } else if (syntax == Syntax::globs && entry.find('*') != std::string::npos) {
      expressions_.push_back(glob_expression(bare_name(entry)) + "$");
    } else if (syntax == Syntax::patterns && entry.starts_with("re:")) {
      expressions_.push_back(entry.substr(3));
    } else {
      names_.emplace(bare_name(entry));
    }
  }
}

bool NameList::contains(std::string_view module) const {
  int steps = 0;
  return contains(module, steps);
}

bool NameList::contains(std::string_view module, int& steps) const {
  const auto matches = [&](std::string_view name) {
    Matcher matcher(name, steps);
    return std::ranges::any_of(expressions_,
                               [&](const std::string& text) { return matcher.matches_start(text); });
  };
  return names_.contains(bare_name(module)) || matches(module) || matches(bare_name(module));
}

}  // namespace assay::quantized
