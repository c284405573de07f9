#include "text/chat/jinja/printing.hpp"

#include <cmath>

#include "base/error.hpp"
#include "text/chat/jinja/builtins.hpp"
#include "text/chat/jinja/operators.hpp"
#include "text/chat/jinja/strings.hpp"

namespace assay::jinja {
namespace {

// Appends `text`, with each character for which `escape` gives a replacement replaced.
template <typename Escape>
void append_escaped(Text& out, const Text& text, Escape escape) {
  size_t done = 0;
  for_each_character(text, [&](Character character) {
    const std::string replacement = escape(character.code);
    if (replacement.empty()) return;
    out.append(text.slice(done, character.begin)).append(replacement, text.origin_at(character.begin));
    done = character.end;
  });
  out.append(text.from(done));
}

// The escapes that Python's literals and JSON share.
std::string common_escape(char32_t code, char quote) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (code == '\\' || code == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(code)};
  return {};
}

std::string python_escape(char32_t code, char quote) {
  std::string escape = common_escape(code, quote);
  if (!escape.empty() || is_printable(code)) return escape;
  if (code < 0x100) return fmt::format("\\x{:02x}", uint32_t{code});
  return code < 0x10000 ? fmt::format("\\u{:04x}", uint32_t{code}) : fmt::format("\\U{:08x}", uint32_t{code});
}

std::string json_escape(char32_t code, bool ensure_ascii) {
  if (code == '\b') return "\\b";
  if (code == '\f') return "\\f";
  std::string escape = common_escape(code, '"');
  if (!escape.empty() || (code >= ' ' && (code < 0x7F || !ensure_ascii))) return escape;
  if (code < 0x10000) return fmt::format("\\u{:04x}", uint32_t{code});
  const uint32_t beyond = code - 0x10000;
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + (beyond >> 10), 0xDC00 + (beyond & 0x3FF));
}

std::string number_digits(const Value& number) {
  spend_steps(4);
  if (const uint64_t* large = number.large_integer()) return std::to_string(*large);
  if (number.is_integer()) return std::to_string(number.integer());
  if (std::isnan(number.real())) return "nan";
  std::string digits = fmt::format("{}", number.real());
  if (digits.find_first_of(".ei") == std::string::npos) digits += ".0";
  return digits;
}

class ReprWriter {
 public:
  Text take() { return std::move(out_); }

  void write(const Value& value) {
    if (value.is_text()) return write_text(value.text());
    if (value.is_list()) return write_list(value);
    if (value.is_dict()) return write_dict(value.dict());
    if (const auto* space = dynamic_cast<const Namespace*>(value.object())) {
      out_.append("<Namespace ");
      write_dict(space->attributes);
      out_.append(">");
    } else if (value.is_bool()) {
      out_.append(value.truthy() ? "True" : "False");
    } else if (value.is_number()) {
      out_.append(number_digits(value));
    } else if (value.object() != nullptr) {
      out_.append("<").append(value.type_name()).append(">");
    } else {
      out_.append(value.is_none() ? "None" : "Undefined");
    }
  }

 private:
  // A namespace hides the depth of what it holds, and may hold itself.
  Nesting nest() { return {depth_, kMaxValueDepth, "values"}; }

  void write_text(const Text& text) {
    const std::string_view bytes = text.read();
    const bool double_quoted = bytes.find('\'') != bytes.npos && bytes.find('"') == bytes.npos;
    const std::string_view quote = double_quoted ? "\"" : "'";
    out_.append(quote);
    append_escaped(out_, text, [&](char32_t code) { return python_escape(code, quote[0]); });
    out_.append(quote);
  }

  void write_list(const Value& value) {
    const Nesting nesting = nest();
    const List& list = value.list();
    const bool tuple = list.kind() == List::Kind::tuple;
    const bool named = !tuple && list.kind() != List::Kind::list;
    if (named) out_.append(value.type_name()).append("(");
    out_.append(tuple ? "(" : "[");
    for (size_t i = 0; i < list.size(); ++i) {
      if (i > 0) out_.append(", ");
      write(list[i]);
    }
    if (tuple && list.size() == 1) out_.append(",");
    out_.append(tuple ? ")" : "]");
    if (named) out_.append(")");
  }

  void write_dict(const Dict& dict) {
    const Nesting nesting = nest();
    out_.append("{");
    std::string_view separator;
    for (const auto& [key, value] : dict) {
      out_.append(std::exchange(separator, ", "));
      write(key);
      out_.append(": ");
      write(value);
    }
    out_.append("}");
  }

  Text out_;
  int depth_ = 0;
};

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  Text take() { return std::move(out_); }

  void write(const Value& value) {
    if (value.is_text()) return write_text(value.text());
    if (value.is_dict()) return write_dict(value.dict());
    if (value.is_list()) {
      return write_items("[", value.list().size(), "]", [&](size_t i) { write(value.list()[i]); });
    }
    out_.append(scalar(value));
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is_none()) return "null";
    if (value.is_bool()) return value.truthy() ? "true" : "false";
    if (!value.is_number()) fail("cannot write {} as JSON", value.describe());
    if (std::isnan(value.real())) return "NaN";
    if (std::isinf(value.real())) return value.real() < 0 ? "-Infinity" : "Infinity";
    return number_digits(value);
  }

  void write_text(const Text& text) {
    out_.append("\"");
    append_escaped(out_, text, [&](char32_t code) { return json_escape(code, style_.ensure_ascii); });
    out_.append("\"");
  }

  void write_dict(const Dict& dict) {
    std::vector<size_t> order;
    if (style_.sort_keys) order = sorted_positions(view_of(dict, List::Kind::dict_keys), false);
    write_items("{", dict.size(), "}", [&](size_t i) {
      const auto& [key, value] = dict[style_.sort_keys ? order[i] : i];
      write_text(key.is_text() ? key.text() : Text(scalar(key)));
      out_.append(style_.key_separator);
      write(value);
    });
  }

  template <typename WriteItem>
  void write_items(std::string_view open, size_t count, std::string_view close, WriteItem write_item) {
    out_.append(open);
    ++level_;
    for (size_t i = 0; i < count; ++i) {
      if (i > 0) out_.append(style_.item_separator);
      start_line();
      write_item(i);
    }
    --level_;
    if (count > 0) start_line();
    out_.append(close);
  }

  void start_line() {
    if (style_.indent) out_.append("\n").append(style_.indent->repeated(level_));
  }

  const JsonStyle& style_;
  Text out_;
  size_t level_ = 0;
};

}  // namespace

Text to_text(const Value& value) {
  if (value.is_text()) return value.text();
  return value.is_undefined() ? Text() : to_repr(value);
}

Text to_repr(const Value& value) {
  ReprWriter writer;
  writer.write(value);
  return writer.take();
}

Text to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.write(value);
  return writer.take();
}

Text escape_html(const Text& text) {
  Text out;
  append_escaped(out, text, [](char32_t code) -> std::string {
    if (code == '&') return "&amp;";
    if (code == '<') return "&lt;";
    if (code == '>') return "&gt;";
    if (code == '"') return "&#34;";
    return code == '\'' ? "&#39;" : "";
  });
  return out;
}

}  // namespace assay::jinja
