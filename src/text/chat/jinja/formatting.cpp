#include "text/chat/jinja/formatting.hpp"

#include <charconv>

#include "base/error.hpp"
#include "text/chat/jinja/operators.hpp"
#include "text/chat/jinja/printing.hpp"
#include "text/chat/jinja/strings.hpp"

namespace assay::jinja {
namespace {

// Reads a pattern from left to right.
class Pattern {
 public:
  explicit Pattern(const Text& text) : text_(text), bytes_(text.read()) {}

  bool done() const { return offset_ == bytes_.size(); }
  char peek(size_t ahead = 0) const {
    return offset_ + ahead < bytes_.size() ? bytes_[offset_ + ahead] : '\0';
  }

  bool accept(char expected) {
    if (peek() != expected) return false;
    ++offset_;
    return true;
  }

  Text take_character() {
    if (done()) refuse();
    return take_to(character_at(bytes_, offset_).end);
  }

  Text take_until(std::string_view stops) {
    return take_to(std::min(bytes_.find_first_of(stops, offset_), bytes_.size()));
  }

  // -1 if no digit follows.
  int take_number() {
    int number = -1;
    if (peek() < '0' || peek() > '9') return number;
    const auto [end, error] = std::from_chars(&bytes_[offset_], bytes_.data() + bytes_.size(), number);
    if (error != std::errc()) refuse();
    offset_ = static_cast<size_t>(end - bytes_.data());
    return number;
  }

  [[noreturn]] void refuse() const { fail("unsupported format '{}'", excerpt(text_)); }

 private:
  Text take_to(size_t end) {
    spend_steps(1);
    return text_.slice(std::exchange(offset_, end), end);
  }

  const Text& text_;
  std::string_view bytes_;
  size_t offset_ = 0;
};

struct Field {
  Text fill{" "};
  Side padded = Side::left;
  bool plus = false;
  bool zeros = false;
  int width = -1;
  int precision = -1;
  char type = 's';
};

void read_sizes(Pattern& pattern, Field& field) {
  constexpr int kMaxPrecision = 500;
  field.plus = pattern.accept('+');
  field.zeros = pattern.accept('0');
  field.width = pattern.take_number();
  if (pattern.accept('.')) field.precision = std::max(pattern.take_number(), 0);
  if (field.precision > kMaxPrecision && pattern.peek() == 'f') pattern.refuse();
}

Text format_field(const Value& value, const Field& field, const Pattern& pattern) {
  if (field.type == 's' || field.type == 'r') {
    const Text text = field.type == 's' ? to_text(value) : to_repr(value);
    const Text cut = field.precision < 0 ? text : substring(text, 0, static_cast<size_t>(field.precision));
    return pad(cut, field.width, field.fill, field.padded);
  }
  if (field.precision >= 0 && field.type != 'f') pattern.refuse();
  std::string digits;
  if (field.type == 'd' || field.type == 'i') {
    digits = std::to_string(value.is_real() ? truncate(value.real()) : value.integer());
  } else if (field.type == 'x') {
    digits = fmt::format("{:x}", value.integer());
  } else if (field.type == 'f') {
    digits = fmt::format("{:.{}f}", value.real(), field.precision < 0 ? 6 : field.precision);
    spend_steps(digits.size());
  } else {
    pattern.refuse();
  }
  if (field.plus && digits[0] != '-') digits.insert(0, "+");
  const Text text(digits);
  if (!field.zeros || field.padded != Side::left) return pad(text, field.width, field.fill, field.padded);
  const int sign = digits[0] == '-' || digits[0] == '+' ? 1 : 0;
  return text.slice(0, sign).append(pad(text.from(sign), field.width - sign, Text("0"), Side::left));
}

// Reads what follows the colon in `{name:>8.2f}`.
Field read_brace_field(Pattern& pattern, const Value& value) {
  const auto is_alignment = [](char c) { return c == '<' || c == '>' || c == '^'; };
  Field field{.padded = value.is_number() ? Side::left : Side::right};
  if (is_alignment(pattern.peek(1))) field.fill = pattern.take_character();
  const bool aligned = is_alignment(pattern.peek());
  if (pattern.accept('<')) {
    field.padded = Side::right;
  } else if (pattern.accept('>')) {
    field.padded = Side::left;
  }
  read_sizes(pattern, field);
  if (field.zeros && (aligned || !value.is_number())) pattern.refuse();
  if (pattern.peek() != '}') {
    field.type = pattern.take_character().read()[0];
  } else if (value.is_integer()) {
    field.type = 'd';
  } else if (value.is_real() && (field.precision >= 0 || field.plus || field.zeros)) {
    pattern.refuse();
  }
  if (field.type == 'd' && value.is_real()) pattern.refuse();
  return field;
}

const Value& nth_value(const List& values, size_t index) {
  if (index >= values.size()) fail("too few values for the format");
  return values[index];
}

const Value& named_value(const Dict& values, const Text& name) {
  const Value* value = values.find(name);
  if (value == nullptr) fail("no value named '{}' for the format", excerpt(name));
  return *value;
}

}  // namespace

Text format_with_percent(const Text& text, const Value& values) {
  const bool several = values.is_list() && values.list().kind() == List::Kind::tuple;
  const Value tuple = several ? values : List::tuple({values});
  Pattern pattern(text);
  Text out;
  size_t next = 0;
  while (out.append(pattern.take_until("%")), pattern.accept('%')) {
    if (pattern.peek() == '%') {
      out.append(pattern.take_character());
      continue;
    }
    const bool named = pattern.accept('(');
    const Value& value =
        named ? named_value(values.dict(), pattern.take_until(")")) : nth_value(tuple.list(), next++);
    if (named && !pattern.accept(')')) pattern.refuse();
    Field field{.padded = pattern.accept('-') ? Side::right : Side::left};
    read_sizes(pattern, field);
    field.type = pattern.take_character().read()[0];
    out.append(format_field(value, field, pattern));
  }
  if (next < tuple.list().size() && !values.is_dict()) fail("too many values for the format");
  return out;
}

Text format_with_braces(const Text& text, const List& positional, const Dict& named) {
  Pattern pattern(text);
  Text out;
  size_t next = 0;
  while (out.append(pattern.take_until("{}")), !pattern.done()) {
    if (pattern.peek() == pattern.peek(1)) {
      out.append(pattern.take_character());
      pattern.take_character();
      continue;
    }
    if (!pattern.accept('{')) pattern.refuse();
    const int index = pattern.take_number();
    const Text name = pattern.take_until("!:}.[");
    if (index >= 0 && !name.empty()) pattern.refuse();
    Value value = name.empty() ? nth_value(positional, index < 0 ? next++ : static_cast<size_t>(index))
                               : named_value(named, name);
    if (pattern.accept('!')) {
      if (pattern.peek() != 'r' && pattern.peek() != 's') pattern.refuse();
      value = pattern.take_character().equals("r") ? to_repr(value) : to_text(value);
    }
    const Field field =
        pattern.accept(':') && pattern.peek() != '}' ? read_brace_field(pattern, value) : Field();
    if (!pattern.accept('}')) pattern.refuse();
    out.append(format_field(value, field, pattern));
  }
  return out;
}

}  // namespace assay::jinja
