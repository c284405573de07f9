#pragma once

#include <functional>

#include "text/chat/jinja/value.hpp"

namespace assay::jinja {

// The `loop` variable. As in Jinja, the `if` of a loop sees an item only when that item is needed, so it can
// depend on what earlier iterations did.
class Loop final : public Object {
 public:
  using Condition = std::function<bool(const Value&)>;

  // `items` is a list. An empty condition accepts every item.
  Loop(const Value& items, Condition condition);

  // Moves to the next item, if there is one.
  bool advance();
  const Value& current() const { return accepted(visited_ - 1); }
  // Drops the condition, which must not be used once its scope has ended.
  void finish();

  std::string_view type_name() const override { return "loop"; }
  Value attribute(const Text& name) override;

 private:
  // Tests items until `wanted` are accepted or none is left, and returns how many are accepted.
  size_t look_ahead(size_t wanted);
  const Value& accepted(size_t index) const { return filtered_ ? passed_[index] : items_.list()[index]; }

  Value items_;
  Condition condition_;
  bool filtered_;
  List passed_;
  size_t tested_ = 0;
  size_t visited_ = 0;
};

}  // namespace assay::jinja
