#include "text/chat/jinja/budget.hpp"

#include <utility>

#include "base/error.hpp"

namespace assay::jinja {
namespace {

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget(Limits limits)
    : limits_(limits),
      steps_left_(static_cast<size_t>(limits.steps)),
      bytes_left_(static_cast<size_t>(limits.bytes)),
      outer_(std::exchange(current_budget, this)) {}

Budget::~Budget() { current_budget = outer_; }

void spend_steps(size_t count) {
  Budget* budget = current_budget;
  if (budget == nullptr) return;
  if (count > budget->steps_left_) fail("rendering passed the limit of {} steps", budget->limits_.steps);
  budget->steps_left_ -= count;
}

Reservation::Reservation() : budget_(current_budget) {}

Reservation::Reservation(Reservation&& other) noexcept
    : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}

Reservation& Reservation::operator=(Reservation&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Reservation::~Reservation() {
  if (budget_ != nullptr) budget_->bytes_left_ += bytes_;
}

void Reservation::add(size_t bytes) {
  if (budget_ == nullptr) return;
  if (bytes > budget_->bytes_left_) {
    fail("rendering passed the limit of {} bytes of memory", budget_->limits_.bytes);
  }
  budget_->bytes_left_ -= bytes;
  bytes_ += bytes;
}

Nesting::Nesting(int& depth, int limit, const char* what) : depth_(depth) {
  if (depth >= limit) fail("{} nested deeper than the limit of {} levels", what, limit);
  ++depth;
}

}  // namespace assay::jinja
