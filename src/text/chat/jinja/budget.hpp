#pragma once

#include <cstddef>
#include <cstdint>

namespace assay::jinja {

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;
inline constexpr size_t kMaxNameBytes = 256;
inline constexpr int kMaxSyntaxDepth = 100;       // Brackets and blocks inside each other.
inline constexpr int kMaxExpressionHeight = 400;  // Operators applied to each other's results.
inline constexpr int kMaxEvaluationDepth = 800;   // Expressions and blocks under way, across macro calls.
inline constexpr int kMaxValueDepth = 300;        // Lists and dicts inside each other.
inline constexpr int64_t kMaxRangeItems = 100'000;

struct Limits {
  // A step is one expression, statement or item visited, or 16 bytes read or written.
  int64_t steps = 20'000'000;
  // Held by values at one time.
  int64_t bytes = int64_t{256} << 20;
};

// While it lives, meters all that this thread does with values. Values made meanwhile must not outlive it.
// Without a budget nothing is metered.
class Budget {
 public:
  explicit Budget(Limits limits);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

 private:
  friend void spend_steps(size_t count);
  friend class Reservation;

  Limits limits_;
  size_t steps_left_;
  size_t bytes_left_;
  Budget* outer_;
};

void spend_steps(size_t count);
inline void spend_on_bytes(size_t count) { spend_steps(1 + count / 16); }

// Memory that counts against the budget until it is freed.
class Reservation {
 public:
  Reservation();
  Reservation(Reservation&& other) noexcept;
  Reservation& operator=(Reservation&& other) noexcept;
  ~Reservation();

  // To be called before allocating.
  void add(size_t bytes);

 private:
  Budget* budget_;
  size_t bytes_ = 0;
};

// One level of a recursion. `what` completes "... nested deeper than".
class Nesting {
 public:
  Nesting(int& depth, int limit, const char* what);
  ~Nesting() { --depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

 private:
  int& depth_;
};

}  // namespace assay::jinja
