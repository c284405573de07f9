#include "text/chat/jinja/arguments.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace assay::jinja {

void Arguments::add(const Text& name, Value value) {
  spend_steps(1);
  reservation_.add(2 * sizeof(named_[0]));
  named_.emplace_back(name, std::move(value));
}

std::optional<Value> Arguments::take_named(std::string_view name) {
  spend_steps(named_.size());
  const auto found =
      std::find_if(named_.begin(), named_.end(), [&](const auto& entry) { return entry.first.equals(name); });
  if (found == named_.end()) return std::nullopt;
  Value value = std::move(found->second);
  named_.erase(found);
  return value;
}

std::optional<Value> Arguments::take_optional(std::string_view name) {
  if (next_ < positional_.size()) return positional_[next_++];
  return take_named(name);
}

Value Arguments::take(std::string_view name) {
  std::optional<Value> value = take_optional(name);
  if (!value) fail("the argument '{}' is missing", name);
  return std::move(*value);
}

Value Arguments::take(std::string_view name, Value fallback) {
  return take_optional(name).value_or(std::move(fallback));
}

std::optional<Value> Arguments::take_unless_none(std::string_view name) {
  std::optional<Value> value = take_optional(name);
  if (value && value->is_none()) value.reset();
  return value;
}

List Arguments::take_positional_rest() {
  List rest(List::Kind::tuple);
  while (next_ < positional_.size()) rest.push(positional_[next_++]);
  return rest;
}

Dict Arguments::take_named_rest() {
  Dict rest;
  for (auto& [name, value] : named_) rest.set(name, std::move(value));
  named_.clear();
  return rest;
}

void Arguments::finish(std::string_view callee) const {
  if (next_ < positional_.size()) fail("too many arguments for '{}'", callee);
  if (!named_.empty()) fail("unsupported argument '{}' for '{}'", excerpt(named_.front().first), callee);
}

}  // namespace assay::jinja
