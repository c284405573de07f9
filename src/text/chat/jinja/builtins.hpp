#pragma once

// What a template can call by name. An unknown filter or test is an error that names it.

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/chat/jinja/arguments.hpp"
#include "text/chat/jinja/value.hpp"

namespace assay::jinja {

Value apply_filter(std::string_view name, const Value& value, Arguments& arguments);
bool apply_test(std::string_view name, const Value& value, Arguments& arguments);

// `self.name`, if that is a method of a string, a list or a dict.
std::optional<Value> bind_method(const Value& self, const Text& name);

// The global functions of one rendering. It owns the namespaces that they make.
class Globals {
 public:
  Globals() = default;
  ~Globals();
  Globals(const Globals&) = delete;
  Globals& operator=(const Globals&) = delete;

  // Undefined if there is no such function.
  Value find(const Text& name);

 private:
  Value make_namespace(Arguments& arguments);

  std::vector<std::shared_ptr<Namespace>> namespaces_;
};

// A row in a table of filters or methods.
struct Builtin {
  std::string_view name;
  Value (*function)(const Value& self, Arguments& arguments);
};

inline const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

// The filters that work on the items of a sequence.
std::span<const Builtin> sequence_filters();

// A dict's keys, values or (key, value) tuples, by the kind of list that is asked for.
List view_of(const Dict& dict, List::Kind kind);

}  // namespace assay::jinja
