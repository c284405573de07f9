#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "text/chat/jinja/value.hpp"

namespace assay::jinja {

// The arguments of one call. The callee takes its parameters in order, each given by position or by name.
class Arguments {
 public:
  void add(Value value) { positional_.push(std::move(value)); }
  void add(const Text& name, Value value);

  std::optional<Value> take_optional(std::string_view name);
  Value take(std::string_view name);
  Value take(std::string_view name, Value fallback);
  // As take_optional, with none counting as absent.
  std::optional<Value> take_unless_none(std::string_view name);
  std::optional<Value> take_named(std::string_view name);

  List take_positional_rest();
  Dict take_named_rest();

  // Refuses arguments that nothing took.
  void finish(std::string_view callee) const;

 private:
  Reservation reservation_;
  List positional_;
  size_t next_ = 0;
  std::vector<std::pair<Text, Value>> named_;
};

}  // namespace assay::jinja
