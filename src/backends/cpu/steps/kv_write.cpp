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
    return {.thread_scratch_bytes = 2 * keys_.head_dim() * size_of(DType::f32)};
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
    keys_.read(frame, row, head, scratch);
    if (pages_.layout().layer.dtype == DType::f32)
      return scatter(scratch, value, position % kPageTokens, page);

    auto* const halves = reinterpret_cast<uint16_t*>(scratch + head_dim);
    frame.target.rows.narrow_to_f16(scratch, head_dim, halves);
    frame.target.rows.narrow_to_f16(value, head_dim, halves + head_dim);
    scatter(halves, halves + head_dim, position % kPageTokens, page);
  }

  template <typename Element>
  void scatter(const Element* key, const Element* value, int64_t slot, std::byte* page) const {
    const KvLayout& layout = pages_.layout();
    const int64_t head_dim = layout.layer.head_dim;
    const int64_t width = layout.keys.width;
    auto* const column =
        reinterpret_cast<Element*>(page + slot / width * layout.keys.panel_bytes) + slot % width;
    for (int64_t i = 0; i < head_dim; ++i) column[i * width] = key[i];
    auto* const row = reinterpret_cast<Element*>(page + layout.keys.bytes()) + slot * width;
    for (int64_t i = 0; i < head_dim; i += width)
      std::copy_n(value + i, std::min(width, head_dim - i), row + i * kPageTokens);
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
