#include <fmt/core.h>

#include "backends/cpu/steps/page_walker.hpp"
#include "backends/cpu/steps/row_transforms.hpp"

namespace assay::cpu {
namespace {

class KvWriteStep final : public Step {
 public:
  KvWriteStep(const fused::KvWrite& work, const Setting& setting)
      : pages_(setting, work.node, work.node),
        keys_(setting.graph, work.keys, pages_.layout().layer.head_dim),
        values_(setting.graph[work.node].inputs[1]),
        rows_(setting.graph.shape(values_)) {}

  std::string kernel() const override {
    return fmt::format("kv_write_{}", name_of(pages_.layout().layer.dtype));
  }

  Needs needs(const Setting& /*setting*/) const override {
    return {.thread_scratch_bytes = 2 * round_up(keys_.head_dim(), kQ8Block) * size_of(DType::f32)};
  }

  void run(const Frame& frame) const override {
    constexpr int64_t kElementCost = 8;  // Keys are scattered one by one, to lines that are seldom cached.
    const int64_t rows = rows_(frame.extents);
    for (int64_t row = 0; row < rows; ++row) pages_.require_pages(frame, row, pages_.position(frame, row));
    // Rows count fastest: neighbouring positions share cache lines, and so should share a thread.
    frame.for_each(rows * keys_.heads(), keys_.head_dim() * kElementCost, [&](int64_t item, int thread) {
      write(frame, item % rows, item / rows, frame.scratch(thread));
    });
  }

 private:
  void write(const Frame& frame, int64_t row, int64_t head, float* scratch) const {
    const int64_t head_dim = keys_.head_dim();
    const int64_t position = pages_.position(frame, row);
    std::byte* const page = pages_.head_in_page(frame, row, head, position);
    const float* value = frame.floats(values_) + (row * keys_.heads() + head) * head_dim;
    const float* key = keys_.read(frame, row, head, scratch);
    const KvLayout& layout = pages_.layout();
    const RoundingKernels& kernels = frame.target.rounding;
    const int64_t slot = position % kPageTokens;
    if (layout.layer.dtype == DType::f32) return layout.store(key, value, slot, page);
    if (layout.layer.dtype == DType::f16) {
      auto* const halves = reinterpret_cast<uint16_t*>(scratch + head_dim);
      kernels.narrow_to_f16(key, head_dim, halves);
      kernels.narrow_to_f16(value, head_dim, halves + head_dim);
      return layout.store(halves, halves + head_dim, slot, page);
    }
    auto* const key_blocks = reinterpret_cast<Q8Block*>(scratch + head_dim);
    Q8Block* const value_blocks = key_blocks + divide_up(head_dim, kQ8Block);
    kernels.encode_q8(key, head_dim, key_blocks, 1);
    kernels.encode_q8(value, head_dim, value_blocks, 1);
    layout.store(static_cast<const Q8Block*>(key_blocks), static_cast<const Q8Block*>(value_blocks), slot,
                 page);
  }

  PageWalker pages_;
  HeadReader keys_;
  Value values_;
  RowCount rows_;
};

}  // namespace

std::unique_ptr<Step> make_step(const fused::KvWrite& work, const Setting& setting) {
  return std::make_unique<KvWriteStep>(work, setting);
}

}  // namespace assay::cpu
