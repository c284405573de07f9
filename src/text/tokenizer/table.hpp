#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/region.hpp"

namespace assay::tokenization {

// The slots of a hash table. A large one lies in huge pages, since otherwise each probe misses the TLB too.
template <typename Slot>
class Table {
 public:
  Table(size_t size, const Slot& empty) {
    constexpr size_t kLargeBytes = size_t{2} << 20;
    if (const size_t bytes = size * sizeof(Slot); bytes >= kLargeBytes) {
      large_.emplace(static_cast<int64_t>(bytes), "the tokenizer");
      slots_ = {reinterpret_cast<Slot*>(large_->data()), size};
      std::ranges::uninitialized_fill(slots_, empty);
    } else {
      small_.assign(size, empty);
      slots_ = small_;
    }
  }

  size_t size() const { return slots_.size(); }
  Slot& operator[](size_t index) { return slots_[index]; }
  const Slot& operator[](size_t index) const { return slots_[index]; }

 private:
  std::optional<Region> large_;
  std::vector<Slot> small_;
  std::span<Slot> slots_;
};

// A large table is filled and searched this many keys at a time, so that their cache misses overlap.
inline constexpr size_t kBatchKeys = 64;

}  // namespace assay::tokenization
