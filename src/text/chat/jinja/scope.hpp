#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "text/chat/jinja/value.hpp"

namespace assay::jinja {

// The variables of one loop iteration, macro call or block. Names are not copied.
class Scope {
 public:
  explicit Scope(const Scope* parent) : parent_(parent) {}
  ~Scope() {
    if (handle_) *handle_ = nullptr;
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  void set(std::string_view name, Value value) {
    spend_steps(variables_.size() / 4);
    for (auto& [known, slot] : variables_) {
      if (known == name) return std::swap(slot, value);
    }
    reservation_.add(2 * sizeof(variables_[0]));
    variables_.emplace_back(name, std::move(value));
  }

  // Looks here, then outward.
  const Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
      spend_steps((scope->variables_.size() + 3) / 4);
      for (const auto& [known, value] : scope->variables_) {
        if (known == name) return &value;
      }
    }
    return nullptr;
  }

  // Points at the scope until it ends, and is null afterward. A macro that owned its scope would form a
  // cycle.
  using Handle = std::shared_ptr<const Scope*>;
  Handle handle() {
    if (!handle_) handle_ = std::make_shared<const Scope*>(this);
    return handle_;
  }

 private:
  const Scope* parent_;
  Reservation reservation_;
  std::vector<std::pair<std::string_view, Value>> variables_;
  Handle handle_;
};

}  // namespace assay::jinja
