// The filters that work on one value.

#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "text/chat/jinja/builtins.hpp"
#include "text/chat/jinja/formatting.hpp"
#include "text/chat/jinja/operators.hpp"
#include "text/chat/jinja/printing.hpp"
#include "text/chat/jinja/strings.hpp"

namespace assay::jinja {
namespace {

Value default_filter(const Value& value, Arguments& arguments) {
  const Value fallback = arguments.take("default_value", Text());
  const bool also_if_false = arguments.take("boolean", false).truthy();
  return value.is_undefined() || (also_if_false && !value.truthy()) ? fallback : value;
}

Value length_filter(const Value& value, Arguments& /*arguments*/) { return length(value); }
Value string_filter(const Value& value, Arguments& /*arguments*/) { return to_text(value); }
Value escape_filter(const Value& value, Arguments& /*arguments*/) { return escape_html(to_text(value)); }

// Unlike `value.name`, it never finds a dict's key.
Value attr_filter(const Value& value, Arguments& arguments) {
  const Text name = arguments.take("name").text();
  return value.is_dict() ? bind_method(value, name).value_or(Undefined{name}) : attribute(value, name);
}

template <Case style>
Value case_filter(const Value& value, Arguments& /*arguments*/) {
  return change_case(to_text(value), style);
}

Value trim_filter(const Value& value, Arguments& arguments) {
  const std::optional<Value> set = arguments.take_unless_none("chars");
  return strip(to_text(value), Side::both, set ? &set->text() : nullptr);
}

Value replace_filter(const Value& value, Arguments& arguments) {
  const Text old_part = to_text(arguments.take("old"));
  const Text new_part = to_text(arguments.take("new"));
  return replace(to_text(value), old_part, new_part,
                 arguments.take_unless_none("count").value_or(-1).integer());
}

Value center_filter(const Value& value, Arguments& arguments) {
  return pad(to_text(value), arguments.take("width", 80).integer(), Text(" "), Side::both);
}

// An indentation is a string, or a count of spaces.
Text indentation(const Value& width) {
  return width.is_text() ? width.text() : apply(Operator::multiply, Text(" "), width.integer()).text();
}

Value indent_filter(const Value& value, Arguments& arguments) {
  const Text indent = indentation(arguments.take("width", 4));
  const bool first = arguments.take("first", false).truthy();
  const bool blank = arguments.take("blank", false).truthy();
  const List lines = split_lines(Text(value.text()).append("\n"), false);
  Text out;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) out.append("\n");
    if (i == 0 ? first : blank || !lines[i].text().empty()) out.append(indent);
    out.append(lines[i].text());
  }
  return out;
}

Value truncate_filter(const Value& value, Arguments& arguments) {
  const int64_t limit = arguments.take("length", 255).integer();
  const bool cut_words = arguments.take("killwords", false).truthy();
  const Text end = arguments.take("end", Text("...")).text();
  const int64_t leeway = arguments.take_unless_none("leeway").value_or(5).integer();
  const auto end_length = static_cast<int64_t>(character_count(end));
  if (limit < end_length) fail("cannot truncate to {} characters with an ending of {}", limit, end_length);
  if (static_cast<int64_t>(length(value)) <= checked_sum(limit, leeway, "a length")) return value;
  Text kept = substring(value.text(), 0, static_cast<size_t>(limit - end_length));
  if (!cut_words) kept = kept.slice(0, std::min(find(kept, Text(" "), Side::right), kept.size()));
  return kept.append(end);
}

Value wordcount_filter(const Value& value, Arguments& /*arguments*/) {
  size_t count = 0;
  bool in_word = false;
  for_each_character(to_text(value), [&](Character character) {
    const bool was_in_word = in_word;
    in_word = is_letter(character.code) || is_digit(character.code) || character.code == '_';
    if (in_word && !was_in_word) ++count;
  });
  return count;
}

Value format_filter(const Value& value, Arguments& arguments) {
  List positional = arguments.take_positional_rest();
  const Value values = positional.empty() ? Value(arguments.take_named_rest()) : Value(std::move(positional));
  return format_with_percent(to_text(value), values);
}

// The parameters are those of the filter that `transformers` puts in place of Jinja's.
Value tojson_filter(const Value& value, Arguments& arguments) {
  JsonStyle style;
  style.ensure_ascii = arguments.take("ensure_ascii", false).truthy();
  if (const std::optional<Value> indent = arguments.take_unless_none("indent"))
    style.indent = indentation(*indent);
  if (const std::optional<Value> separators = arguments.take_unless_none("separators")) {
    style.item_separator = item(*separators, 0).text();
    style.key_separator = item(*separators, 1).text();
  } else {
    style.item_separator = Text(style.indent ? "," : ", ");
    style.key_separator = Text(": ");
  }
  style.sort_keys = arguments.take("sort_keys", false).truthy();
  return to_json(value, style);
}

// A number's text as from_chars takes it: without the spaces, plus sign and underscores that Python allows.
std::string plain_digits(const Text& text) {
  std::string_view given = strip(text, Side::both).read();
  if (given.starts_with('+') && !given.starts_with("+-")) given.remove_prefix(1);
  spend_steps(given.size() / 4);
  const auto is_digit_at = [&](size_t at) {
    return at < given.size() && is_digit(static_cast<uint8_t>(given[at]));
  };
  std::string digits;
  for (size_t at = 0; at < given.size(); ++at) {
    if (given[at] != '_' || at == 0 || !is_digit_at(at - 1) || !is_digit_at(at + 1)) digits += given[at];
  }
  return digits;
}

// Empty if `digits` is not a number.
template <typename Number, typename... Base>
std::optional<Number> parse_number(std::string_view digits, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
  if (error == std::errc::invalid_argument || end != digits.data() + digits.size()) return std::nullopt;
  if (error != std::errc()) fail("the number '{}' is out of range", excerpt(Text(digits)));
  return number;
}

std::optional<int64_t> parse_integer(const Text& text, int base) {
  std::string digits = plain_digits(text);
  const size_t start = digits.starts_with('-') ? 1 : 0;
  const std::string_view letters = base == 16 ? "xX" : base == 8 ? "oO" : base == 2 ? "bB" : "";
  if (digits.size() > start + 2 && digits[start] == '0' && letters.find(digits[start + 1]) != letters.npos) {
    digits.erase(start, 2);
  }
  return parse_number<int64_t>(digits, base);
}

std::optional<double> as_real(const Value& value) {
  value.require_defined();
  if (value.is_number()) return value.real();
  return value.is_text() ? parse_number<double>(plain_digits(value.text())) : std::nullopt;
}

Value float_filter(const Value& value, Arguments& arguments) {
  const Value fallback = arguments.take("default", 0.0);
  const std::optional<double> real = as_real(value);
  return real ? *real : fallback;
}

Value int_filter(const Value& value, Arguments& arguments) {
  const Value fallback = arguments.take("default", 0);
  const int64_t base = arguments.take("base", 10).integer();
  if (base < 2 || base > 36) fail("unsupported base {} for 'int'", base);
  if (value.is_integer()) return value.integer();
  if (value.is_text()) {
    if (const auto integer = parse_integer(value.text(), static_cast<int>(base))) return *integer;
  }
  const std::optional<double> real = as_real(value);
  return real && std::isfinite(*real) ? truncate(*real) : fallback;
}

Value abs_filter(const Value& value, Arguments& /*arguments*/) {
  if (value.is_bool()) return value.integer();
  return std::signbit(value.real()) ? negate(value) : value;
}

Value round_filter(const Value& value, Arguments& arguments) {
  constexpr int64_t kMaxDigits = 30;
  const int64_t digits = arguments.take("precision", 0).integer();
  const Text method = arguments.take("method", Text("common")).text();
  if (digits < 0 || digits > kMaxDigits) fail("unsupported precision {} for 'round'", digits);
  const double scale = std::pow(10.0, static_cast<double>(digits));
  if (method.equals("ceil")) return std::ceil(value.real() * scale) / scale;
  if (method.equals("floor")) return std::floor(value.real() * scale) / scale;
  if (!method.equals("common")) fail("unsupported method '{}' for 'round'", excerpt(method));
  if (value.is_integer()) return value;
  // Python rounds the exact decimal expansion; scaling first would round twice.
  const std::string rounded = fmt::format("{:.{}f}", value.real(), digits);
  spend_steps(rounded.size());
  return parse_number<double>(rounded).value_or(value.real());
}

constexpr Builtin kFilters[] = {
    {"abs", abs_filter},
    {"attr", attr_filter},
    {"capitalize", case_filter<Case::capitalized>},
    {"center", center_filter},
    {"count", length_filter},
    {"d", default_filter},
    {"default", default_filter},
    {"e", escape_filter},
    {"escape", escape_filter},
    {"float", float_filter},
    {"format", format_filter},
    {"indent", indent_filter},
    {"int", int_filter},
    {"length", length_filter},
    {"lower", case_filter<Case::lower>},
    {"replace", replace_filter},
    {"round", round_filter},
    {"safe", string_filter},
    {"string", string_filter},
    {"title", case_filter<Case::title_filter>},
    {"tojson", tojson_filter},
    {"trim", trim_filter},
    {"truncate", truncate_filter},
    {"upper", case_filter<Case::upper>},
    {"wordcount", wordcount_filter},
};

}  // namespace

Value apply_filter(std::string_view name, const Value& value, Arguments& arguments) {
  spend_steps(2);
  const Builtin* filter = find_builtin(kFilters, name);
  if (filter == nullptr) filter = find_builtin(sequence_filters(), name);
  if (filter == nullptr) fail("unsupported filter '{}'", excerpt(Text(name)));
  Value result = filter->function(value, arguments);
  arguments.finish(name);
  return result;
}

}  // namespace assay::jinja
