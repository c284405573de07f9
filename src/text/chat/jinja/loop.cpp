#include "text/chat/jinja/loop.hpp"

#include "base/error.hpp"
#include "text/chat/jinja/arguments.hpp"

namespace assay::jinja {
namespace {

// `loop.cycle`, bound to one iteration.
class Cycle final : public Object {
 public:
  explicit Cycle(size_t index) : index_(index) {}

  std::string_view type_name() const override { return "method"; }
  bool callable() const override { return true; }

  Value call(Arguments& arguments) override {
    const List choices = arguments.take_positional_rest();
    arguments.finish("cycle");
    if (choices.empty()) fail("'cycle' needs something to cycle through");
    return choices[index_ % choices.size()];
  }

 private:
  size_t index_;
};

}  // namespace

Loop::Loop(const Value& items, Condition condition)
    : Object(items.depth()), items_(items), condition_(std::move(condition)), filtered_(condition_) {}

size_t Loop::look_ahead(size_t wanted) {
  const List& items = items_.list();
  if (!filtered_) return items.size();
  while (condition_ && passed_.size() < wanted && tested_ < items.size()) {
    const Value& candidate = items[tested_++];
    if (condition_(candidate)) passed_.push(candidate);
  }
  return passed_.size();
}

bool Loop::advance() {
  spend_steps(1);
  if (look_ahead(visited_ + 1) <= visited_) return false;
  ++visited_;
  return true;
}

void Loop::finish() { condition_ = nullptr; }

Value Loop::attribute(const Text& name) {
  const std::string_view wanted = name.read();
  const auto length = [&] { return look_ahead(items_.list().size()); };
  const auto has_next = [&] { return look_ahead(visited_ + 1) > visited_; };
  if (wanted == "index") return visited_;
  if (wanted == "index0") return visited_ - 1;
  if (wanted == "first") return visited_ == 1;
  if (wanted == "last") return !has_next();
  if (wanted == "length") return length();
  if (wanted == "revindex") return length() - visited_ + 1;
  if (wanted == "revindex0") return length() - visited_;
  if (wanted == "previtem" && visited_ > 1) return accepted(visited_ - 2);
  if (wanted == "nextitem" && has_next()) return accepted(visited_);
  if (wanted == "depth") return 1;
  if (wanted == "depth0") return 0;
  if (wanted == "cycle") return {std::make_shared<Cycle>(visited_ - 1)};
  return Undefined{name};
}

}  // namespace assay::jinja
