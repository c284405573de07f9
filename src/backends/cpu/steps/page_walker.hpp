#pragma once

#include "backends/cpu/step.hpp"
#include "base/error.hpp"

namespace assay::cpu {

// Finds the rows of a KV op in one layer's cache.
class PageWalker {
 public:
  PageWalker(const Setting& setting, Value node, Value cache)
      : layout_(setting.kv.layouts.at(cache)),
        cache_(cache),
        paging_{setting.graph[node].inputs[2], setting.graph[node].inputs[3], setting.graph[node].inputs[4]},
        table_rows_(setting.graph.shape(paging_.page_table)),
        table_width_(setting.graph.shape(paging_.page_table).columns()) {}

  const KvLayout& layout() const { return layout_; }
  int64_t max_positions() const { return table_width_ * kPageTokens; }

  int64_t position(const Frame& frame, int64_t row) const { return frame.ints(paging_.positions)[row]; }
  int64_t sequence(const Frame& frame, int64_t row) const { return frame.ints(paging_.sequences)[row]; }

  // Checks that the row's sequence has a page for each position from `first` to the row's own.
  void require_pages(const Frame& frame, int64_t row, int64_t first) const {
    const int64_t sequences = table_rows_(frame.extents);
    if (sequence(frame, row) < 0 || sequence(frame, row) >= sequences) {
      fail("sequence {} is out of range for a page table of {} rows", sequence(frame, row), sequences);
    }
    const int64_t last = position(frame, row);
    if (last < 0 || last >= max_positions()) {
      fail("position {} is out of range for a page table of {} positions", last, max_positions());
    }
    for (int64_t index = first / kPageTokens; index <= last / kPageTokens; ++index) {
      require_page(frame.capacity, layout_.layer.group, table(frame, row)[index]);
    }
  }

  // The start of one head's keys, which its values follow, in the page of the row's sequence that holds
  // `position`.
  std::byte* head_in_page(const Frame& frame, int64_t row, int64_t head, int64_t position) const {
    return frame.addresses[cache_.id] + table(frame, row)[position / kPageTokens] * layout_.page_bytes +
           head * layout_.head_bytes();
  }

 private:
  const int32_t* table(const Frame& frame, int64_t row) const {
    return frame.ints(paging_.page_table) + sequence(frame, row) * table_width_;
  }

  KvLayout layout_;
  Value cache_;
  Paging paging_;
  RowCount table_rows_;
  int64_t table_width_;
};

}  // namespace assay::cpu
