#include "backends/cpu/steps/best_columns.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

namespace assay::cpu {
namespace {

constexpr uint32_t kSign = 1U << 31;
constexpr uint64_t kEmpty = 0;

// A better candidate has a larger key.
uint64_t key_of(float value, int64_t column) {
  const auto bits = std::bit_cast<uint32_t>(value + 0.0F);  // Makes the two zeros one.
  const uint32_t rank = std::isnan(value) ? ~0U : (bits & kSign) != 0 ? ~bits : bits | kSign;
  return uint64_t{rank} << 32 | ~static_cast<uint32_t>(column);
}

// Nothing less can beat the key.
float value_of(uint64_t key) {
  if (key == kEmpty) return -std::numeric_limits<float>::infinity();
  const auto rank = static_cast<uint32_t>(key >> 32);
  return std::bit_cast<float>((rank & kSign) != 0 ? rank ^ kSign : ~rank);
}

// The heap has its worst key first.
void admit(std::span<uint64_t> heap, uint64_t key) {
  if (key <= heap.front()) return;
  size_t at = 0;
  for (size_t child = 1; child < heap.size(); child = 2 * at + 1) {
    if (child + 1 < heap.size() && heap[child + 1] < heap[child]) ++child;
    if (heap[child] >= key) break;
    heap[at] = heap[child];
    at = child;
  }
  heap[at] = key;
}

}  // namespace

std::span<uint64_t> BestColumns::heap(const Frame& frame, int thread, int64_t row) const {
  std::byte* const start =
      frame.shared_scratch + scratch_offset_ + (row * frame.pool.threads() + thread) * row_bytes();
  return {reinterpret_cast<uint64_t*>(start), static_cast<size_t>(k_)};
}

void BestColumns::clear(const Frame& frame, int64_t rows) const {
  std::memset(frame.shared_scratch + scratch_offset_, kEmpty, bytes(rows, frame.pool.threads()));
}

void BestColumns::offer(const Frame& frame, int thread, int64_t row, int64_t first_column,
                        std::span<const float> values) const {
  const std::span<uint64_t> best = heap(frame, thread, row);
  const int64_t count = std::ssize(values);
  for (int64_t i = 0; i < count; ++i) {
    i += frame.target.scores.find_not_below(values.data() + i, count - i, value_of(best.front()));
    if (i < count) admit(best, key_of(values[i], first_column + i));
  }
}

void BestColumns::finish(const Frame& frame, int64_t rows, Value output) const {
  constexpr int64_t kKeyCost = 32;
  frame.for_each(rows, kKeyCost * k_, [&](int64_t row, int /*thread*/) {
    const std::span<uint64_t> best = heap(frame, 0, row);
    for (int thread = 1; thread < frame.pool.threads(); ++thread) {
      for (const uint64_t key : heap(frame, thread, row)) admit(best, key);
    }
    std::ranges::sort(best, std::greater());
    std::ranges::transform(best, frame.ints(output) + row * k_,
                           [](uint64_t key) { return static_cast<int32_t>(~key); });
  });
}

}  // namespace assay::cpu
