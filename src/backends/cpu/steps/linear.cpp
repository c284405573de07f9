// Matmuls, in two phases: the rows are normalized, rounded and laid out in tiles; then threads share out the
// panels.

#include <fmt/core.h>

#include <bit>
#include <utility>

#include "backends/cpu/steps/row_transforms.hpp"

namespace assay::cpu {
namespace {

// The most outputs of a row that one task computes: a panel of each stream.
constexpr int64_t kTaskColumns = kWeightStreams * 32;
// Tiles in a task: enough to pay for fetching its panels, and few enough for threads to end together.
constexpr int64_t kTaskTiles = 12;
// How far ahead a kernel that is bound by memory prefetches each stream.
constexpr int64_t kStreamAheadBytes = 256;

struct Matrix {
  Value weight;
  std::optional<Value> bias;
  Panels panels;
  std::optional<int64_t> scratch_offset;  // A weight that is not a parameter is packed here on every run.
};

struct Branch {
  Matrix matrix;
  std::optional<Matrix> multiplier;
  std::optional<Activation> activation;
  std::optional<Value> residual;
  Value output;
};

// Some panels of one branch.
struct Task {
  const Branch& branch;
  int64_t first_panel;
  int64_t panel_count;
  int64_t group;  // The next task is this many panels on.
};

class LinearStep final : public Step {
 public:
  LinearStep(const fused::Linear& work, const Setting& setting)
      : input_(work.input),
        rows_(setting.graph.shape(input_)),
        depth_(setting.graph.shape(input_).columns()),
        rounding_(work.rounding),
        bf16_pairs_(work.rounding == DType::bf16 && setting.target.matmul.multiply_bf16_pairs != nullptr) {
    if (work.norm) norm_.emplace(setting.graph, *work.norm);
    scratch_bytes_ = round_up(rows_(setting.most) * Panels::padded(depth_) * size_of(DType::f32), kAlignment);
    int64_t bytes_per_panel = 0;
    for (const fused::Branch& branch : work.branches) {
      Branch& added = branches_.emplace_back(Branch{.matrix = make_matrix(branch.projection, setting),
                                                    .activation = branch.activation,
                                                    .residual = branch.residual,
                                                    .output = branch.output});
      if (branch.multiplier) added.multiplier = make_matrix(*branch.multiplier, setting);
      panel_count_ += round_up(added.matrix.panels.count(), kWeightStreams);
      bytes_per_panel =
          std::max(bytes_per_panel, added.matrix.panels.panel_bytes() * (added.multiplier ? 2 : 1));
    }
    // A task's panels share the second-level cache with the passing tiles.
    cached_panels_ = setting.l2_bytes / 2 / bytes_per_panel;
  }

  std::string kernel() const override {
    return fmt::format("matmul_{}x{}", bf16_pairs_ ? "bf16" : "f32",
                       name_of(branches_[0].matrix.panels.dtype));
  }

  Needs needs(const Setting& setting) const override {
    const int64_t floats = std::max(depth_, 2 * setting.target.matmul.tile_rows * kTaskColumns);
    Needs needs{.shared_scratch_bytes = scratch_bytes_, .thread_scratch_bytes = floats * size_of(DType::f32)};
    for_matrices([&](const Matrix& matrix) {
      if (!matrix.scratch_offset) needs.packed.push_back(matrix.weight);
    });
    return needs;
  }

  void run(const Frame& frame) const override {
    const Tiling tiling(rows_(frame.extents), frame.target.matmul.tile_rows);
    for_matrices([&](const Matrix& matrix) {
      if (matrix.scratch_offset) pack_weight(frame, matrix);
    });
    frame.for_each(tiling.count(), tiling.rows(0) * depth_,
                   [&](int64_t tile, int thread) { fill_tile(frame, tiling, tile, frame.scratch(thread)); });

    // With few rows there are few tasks, so each thread's share of the panels is cut to the panel, even in
    // the middle of a group. Row blocks count fastest, so that a thread keeps its panels in cache from task
    // to task.
    const int64_t group = group_size(tiling);
    const int64_t row_blocks = divide_up(tiling.count(), kTaskTiles);
    const int64_t shares = row_blocks == 1 ? frame.pool.threads() : 1;
    const int64_t groups =
        divide_up(panel_count_, shares * group) + (panel_count_ % (shares * group) == 0 ? 0 : 1);
    frame.pool.run(shares * groups * row_blocks, [&](int64_t index, int thread) {
      const int64_t block = index % row_blocks;
      const int64_t share = index / row_blocks / groups;
      const int64_t share_begin = share * panel_count_ / shares;
      const int64_t group_begin = round_down(share_begin, group) + index / row_blocks % groups * group;
      const Task task = find_task(std::max(group_begin, share_begin),
                                  std::min(group_begin + group, (share + 1) * panel_count_ / shares), group);
      if (index == share * groups && row_blocks == 1 && frame.next_streaming != nullptr) {
        frame.pool.expect(thread, frame.next_streaming->first_weights(frame, thread));
      }
      if (task.panel_count <= 0) return;
      const int64_t end = (block + 1) * tiling.count() / row_blocks;
      for (int64_t tile = block * tiling.count() / row_blocks; tile < end; ++tile) {
        compute(frame, task, tiling, tile, frame.scratch(thread));
      }
    });
  }

  bool streams_weights() const override { return !branches_[0].matrix.scratch_offset; }

  Streams first_weights(const Frame& frame, int thread) const override {
    const int64_t first = thread * panel_count_ / frame.pool.threads();
    const Task task = find_task(first, first + 1, 1);
    const Matrix& matrix = task.branch.matrix;
    if (matrix.scratch_offset) return {};
    return {
        frame.panels[matrix.weight.id] + matrix.panels.offset(round_down(task.first_panel, kWeightStreams)),
        matrix.panels.stream_bytes(), kWeightStreams,
        std::min(matrix.panels.stream_bytes(), int64_t{48} << 10)};
  }

 private:
  // Panels in a task. Tiles reuse them from cache, and the more tiles there are, the less a cold start
  // matters.
  int64_t group_size(const Tiling& tiling) const {
    if (tiling.count() == 1) return kWeightStreams;
    const int64_t most = std::clamp<int64_t>(std::min(cached_panels_, tiling.count() / 2), 1, kWeightStreams);
    return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most)));
  }

  // Panels are numbered through all branches, each padded to whole streams. The task may be empty.
  Task find_task(int64_t begin, int64_t end, int64_t group) const {
    for (const Branch& branch : branches_) {
      const int64_t count = branch.matrix.panels.count();
      if (begin < count) return {branch, begin, std::min(end, count) - begin, group};
      begin -= round_up(count, kWeightStreams);
      end -= round_up(count, kWeightStreams);
      if (begin < 0) break;
    }
    return {branches_[0], 0, 0, group};
  }

  Matrix make_matrix(const fused::Projection& projection, const Setting& setting) {
    Matrix matrix{projection.weight, projection.bias, setting.panels_of(projection.weight)};
    if (!setting.graph[projection.weight].is<op::Parameter>()) {
      matrix.scratch_offset = scratch_bytes_;
      scratch_bytes_ += matrix.panels.bytes();
    }
    bf16_pairs_ = bf16_pairs_ && matrix.panels.dtype == DType::bf16;
    return matrix;
  }

  template <typename Visit>
  void for_matrices(Visit visit) const {
    for (const Branch& branch : branches_) {
      visit(branch.matrix);
      if (branch.multiplier) visit(*branch.multiplier);
    }
  }

  static void pack_weight(const Frame& frame, const Matrix& matrix) {
    const Panels& panels = matrix.panels;
    frame.for_each(panels.count(), panels.width * panels.depth, [&](int64_t index, int /*thread*/) {
      const float* rows = frame.floats(matrix.weight) + index * panels.width * panels.depth;
      panels.pack(index, reinterpret_cast<const std::byte*>(rows),
                  frame.shared_scratch + *matrix.scratch_offset);
    });
  }

  // The elements of one row in a tile.
  int64_t tile_depth() const { return Panels::padded(depth_) / (bf16_pairs_ ? 2 : 1); }

  float* tile_data(const Frame& frame, const Tiling& tiling, int64_t tile) const {
    return reinterpret_cast<float*>(frame.shared_scratch) + tiling.first_row(tile) * tile_depth();
  }

  void fill_tile(const Frame& frame, const Tiling& tiling, int64_t tile, float* scratch) const {
    for (TileRow place{tile_data(frame, tiling, tile), tiling.rows(tile), 0}; place.row < place.rows;
         ++place.row) {
      const float* row = frame.floats(input_) + (tiling.first_row(tile) + place.row) * depth_;
      if (norm_) norm_->apply(frame, std::exchange(row, scratch), scratch);
      if (rounding_ != DType::f32)
        frame.target.rows.round(rounding_, std::exchange(row, scratch), depth_, scratch);
      if (bf16_pairs_) {
        place.write_bf16_pairs(row, depth_);
      } else {
        place.write(row, depth_);
      }
    }
  }

  Strided multiply(const Frame& frame, const Matrix& matrix, const Task& task, const Tiling& tiling,
                   int64_t tile, float* out) const {
    const Panels& panels = matrix.panels;
    const int64_t offset = panels.offset(task.first_panel);
    const std::byte* packed = matrix.scratch_offset ? frame.shared_scratch + *matrix.scratch_offset
                                                    : frame.panels[matrix.weight.id];
    PanelProduct product{.rows = tile_data(frame, tiling, tile),
                         .row_count = tiling.rows(tile),
                         .panels = packed + offset,
                         .panel_stride = panels.stream_bytes(),
                         .panel_count = task.panel_count,
                         .depth = tile_depth(),
                         .out = out,
                         .out_stride = kTaskColumns,
                         .prefetch = {.offset = kStreamAheadBytes}};
    if (product.row_count > 3 || tiling.count() > 1) {
      // Each tile fetches its share of the next task's panels, so memory stays busy while these are reused.
      const int64_t next = panels.offset(task.first_panel + task.group) - offset;
      product.prefetch = {.offset = next + tile * panels.panel_bytes() / tiling.count(),
                          .step = divide_up(64, tiling.count())};
    }
    const MatmulKernels& kernels = frame.target.matmul;
    (bf16_pairs_ ? kernels.multiply_bf16_pairs
                 : kernels.multiply[static_cast<size_t>(matrix.panels.dtype)])(product);
    return {out, kTaskColumns};
  }

  void compute(const Frame& frame, const Task& task, const Tiling& tiling, int64_t tile,
               float* scratch) const {
    const Branch& branch = task.branch;
    const Panels& panels = branch.matrix.panels;
    const int64_t column = task.first_panel * panels.width;
    const int64_t corner = tiling.first_row(tile) * panels.rows + column;
    const auto bias_of = [&](const Matrix& matrix) {
      return Strided{matrix.bias ? frame.floats(*matrix.bias) + column : nullptr};
    };
    for (int64_t row = 0; row < tiling.rows(tile); ++row) {
      for (int64_t at = 0; at < task.panel_count * panels.width; at += 16) {
        __builtin_prefetch(frame.floats(branch.output) + corner + row * panels.rows + at, 1);
        if (branch.residual)
          __builtin_prefetch(frame.floats(*branch.residual) + corner + row * panels.rows + at);
      }
    }
    Combination combination{.value = multiply(frame, branch.matrix, task, tiling, tile, scratch),
                            .bias = bias_of(branch.matrix),
                            .activation = branch.activation,
                            .out = frame.floats(branch.output) + corner,
                            .out_stride = panels.rows,
                            .rows = tiling.rows(tile),
                            .columns = std::min(task.panel_count * panels.width, panels.rows - column)};
    if (branch.multiplier) {
      combination.multiplier =
          multiply(frame, *branch.multiplier, task, tiling, tile, scratch + combination.rows * kTaskColumns);
      combination.multiplier_bias = bias_of(*branch.multiplier);
    }
    if (branch.residual) combination.residual = {frame.floats(*branch.residual) + corner, panels.rows};
    frame.target.rows.combine(combination);
  }

  Value input_;
  RowCount rows_;
  int64_t depth_;
  std::optional<Norm> norm_;
  DType rounding_;
  bool bf16_pairs_;
  std::vector<Branch> branches_;
  int64_t scratch_bytes_ = 0;
  int64_t panel_count_ = 0;  // Of all branches.
  int64_t cached_panels_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_step(const fused::Linear& work, const Setting& setting) {
  return std::make_unique<LinearStep>(work, setting);
}

}  // namespace assay::cpu
