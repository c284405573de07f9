// Attention without a cache. The keys that the mask leaves are copied into pages, and the rest is as with a
// cache, so the scores are never stored.

#include <cstring>

#include "backends/cpu/step.hpp"
#include "backends/cpu/steps/query_run.hpp"

namespace assay::cpu {
namespace {

class DenseAttentionStep final : public Step {
 public:
  DenseAttentionStep(Value node, const Setting& setting)
      : node_(node),
        op_(setting.graph[node].as<op::Attention>()),
        inputs_(setting.graph[node].inputs),
        queries_(setting.graph.shape(node)),
        keys_(setting.graph.shape(inputs_[1])),
        heads_(setting.graph.shape(inputs_[1]).columns() / op_.head_dim),
        group_(setting.graph.shape(node).columns() / op_.head_dim / heads_),
        layout_({.heads = 1, .head_dim = op_.head_dim, .dtype = DType::f32},
                setting.target.matmul.panel_width,
                keys_(setting.most) <= kPageTokens ? kPageTokens : kBlockKeys),
        list_bytes_(round_up(keys_(setting.most) * int64_t{sizeof(int64_t)}, kAlignment)),
        run_bytes_(QueryRun::scratch_bytes(layout_, run_rows() * group_)) {}

  std::string kernel() const override { return "attention_f32"; }

  Needs needs(const Setting& setting) const override {
    return {
        .shared_scratch_bytes =
            list_bytes_ + heads_ * divide_up(keys_(setting.most), layout_.page_tokens) * layout_.head_bytes(),
        .thread_scratch_bytes = run_bytes_ + layout_.head_bytes()};
  }

  void run(const Frame& frame) const override {
    const std::span<const int64_t> visible = list_visible(frame);
    const int64_t pages = divide_up(std::ssize(visible), layout_.page_tokens);
    const int64_t runs = divide_up(queries_(frame.extents), run_rows());
    // A lone page is quicker for its one task to make than to wait for.
    if (pages <= 1 && runs == 1) {
      return frame.pool.run(heads_, [&](int64_t head, int thread) {
        std::byte* const page = reinterpret_cast<std::byte*>(frame.scratch(thread)) + run_bytes_;
        fill_page(frame, visible, head, page);
        attend(frame, visible, head, 0, page, thread);
      });
    }
    const auto page_at = [&](int64_t index) {
      return frame.shared_scratch + list_bytes_ + index * layout_.head_bytes();
    };
    frame.pool.run(heads_ * pages, [&](int64_t index, int /*thread*/) {
      fill_page(frame, visible.subspan(index % pages * layout_.page_tokens), index / pages, page_at(index));
    });
    frame.pool.run(heads_ * runs, [&](int64_t index, int thread) {
      attend(frame, visible, index / runs, index % runs, page_at(index / runs * pages), thread);
    });
  }

 private:
  int64_t run_rows() const { return std::max<int64_t>(QueryRun::kUsualQueries / group_, 1); }

  std::span<const int64_t> list_visible(const Frame& frame) const {
    auto* const rows = reinterpret_cast<int64_t*>(frame.shared_scratch);
    const int32_t* const mask = inputs_.size() == 4 ? frame.ints(inputs_[3]) : nullptr;
    size_t count = 0;
    for (int64_t row = 0, end = keys_(frame.extents); row < end; ++row) {
      if (mask == nullptr || mask[row] != 0) rows[count++] = row;
    }
    return {rows, count};
  }

  void fill_page(const Frame& frame, std::span<const int64_t> rows, int64_t head, std::byte* page) const {
    if (Panels::padded(op_.head_dim) != op_.head_dim) std::memset(page, 0, layout_.keys.bytes());
    for (int64_t slot = 0; slot < std::min<int64_t>(std::ssize(rows), layout_.page_tokens); ++slot) {
      const int64_t at = (rows[slot] * heads_ + head) * op_.head_dim;
      layout_.store(frame.floats(inputs_[1]) + at, frame.floats(inputs_[2]) + at, slot, page);
    }
  }

  void attend(const Frame& frame, std::span<const int64_t> visible, int64_t head, int64_t run_index,
              const std::byte* first_page, int thread) const {
    const int64_t rows = queries_(frame.extents);
    const int64_t first_row = run_index * run_rows();
    const QueryRun run(frame.target, layout_, std::min(run_rows(), rows - first_row) * group_,
                       frame.scratch(thread));
    const auto place = [&](int64_t query) {
      return (((first_row + query / group_) * heads_ + head) * group_ + query % group_) * op_.head_dim;
    };
    for (int64_t query = 0; query < run.count(); ++query) {
      const int64_t own_key = first_row + query / group_ + keys_(frame.extents) - rows;
      run.keys(query) = {
          0, (op_.causal ? std::ranges::upper_bound(visible, own_key) : visible.end()) - visible.begin()};
    }
    run.read_queries(op_.scale, [&](int64_t query, float* /*scratch*/) {
      return frame.floats(inputs_[0]) + place(query);
    });
    run.clear_totals();
    const int64_t end_page = divide_up(run.keys(run.count() - 1).end, layout_.page_tokens);
    // A block is one page.
    for (int64_t page = 0; page < end_page; ++page) {
      BlockPages pages{first_page + page * layout_.head_bytes()};
      if (page + 1 < end_page) pages[kBlockPages] = pages[0] + layout_.head_bytes();
      run.add_block(page, pages);
    }
    for (int64_t query = 0; query < run.count(); ++query)
      run.write_result(query, frame.floats(node_) + place(query));
  }

  Value node_;
  op::Attention op_;
  std::vector<Value> inputs_;
  RowCount queries_;
  RowCount keys_;
  int64_t heads_;  // Of the keys.
  int64_t group_;
  KvLayout layout_;
  int64_t list_bytes_;
  int64_t run_bytes_;
};

}  // namespace

std::unique_ptr<Step> make_dense_attention_step(Value node, const Setting& setting) {
  return std::make_unique<DenseAttentionStep>(node, setting);
}

}  // namespace assay::cpu
