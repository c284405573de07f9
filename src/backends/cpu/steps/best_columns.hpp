#pragma once

#include "backends/cpu/step.hpp"

namespace assay::cpu {

// Finds op::TopK's columns from values that arrive in any order, on any thread. Each thread keeps its own
// best for each row in the shared scratch, and they are merged at the end.
class BestColumns {
 public:
  BestColumns(int k, int64_t scratch_offset) : k_(k), scratch_offset_(scratch_offset) {}

  int64_t bytes(int64_t rows, int threads) const { return rows * threads * row_bytes(); }

  void clear(const Frame& frame, int64_t rows) const;
  void offer(const Frame& frame, int thread, int64_t row, int64_t first_column,
             std::span<const float> values) const;
  void finish(const Frame& frame, int64_t rows, Value output) const;

 private:
  // Threads do not share cache lines.
  int64_t row_bytes() const { return round_up(k_ * int64_t{sizeof(uint64_t)}, kCacheLine); }
  std::span<uint64_t> heap(const Frame& frame, int thread, int64_t row) const;

  int k_;
  int64_t scratch_offset_;
};

}  // namespace assay::cpu
