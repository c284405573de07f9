#include "text/chat/jinja/template.hpp"

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/chat/jinja/interpreter.hpp"
#include "text/chat/jinja/parser.hpp"

namespace assay::jinja {
namespace {

// Runs `action`, which keeps the line that it is given up to date, and says where any error arose.
template <typename Action>
auto with_location(const std::string& name, Action action) {
  int line = 1;
  try {
    return action(line);
  } catch (const Error& error) {
    fail("{}: line {}: {}", name, line, error.what());
  }
}

}  // namespace

Template::Template(std::string_view source, std::string name) : name_(std::move(name)) {
  if (source.size() > kMaxSourceBytes) {
    fail("{}: the template has {} bytes, more than the limit of {}", name_, source.size(), kMaxSourceBytes);
  }
  require_utf8(source, name_);
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  body_ = with_location(name_, [&](int& line) { return std::make_shared<const Block>(parse(source, line)); });
}

Rendering Template::render(const Dict& variables, Limits limits) const {
  return with_location(name_, [&](int& line) {
    Budget budget(limits);
    const Text text = Interpreter(variables, line).render(*body_);
    return Rendering{std::string(text.read()), text.conversation_ranges()};
  });
}

}  // namespace assay::jinja
