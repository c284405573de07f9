// Matmuls, in two phases: the rows are normalized, rounded and laid out in tiles; then threads share out the
// panels.

#include <fmt/core.h>

#include <utility>

#include "backends/cpu/steps/linear_tasks.hpp"
#include "backends/cpu/steps/row_transforms.hpp"

namespace assay::cpu {
namespace {

constexpr int64_t kStreams = PackedWeight::kStreams;
// The most outputs of a row that one task computes.
constexpr int64_t kTaskColumns = kStreams * kMaxPanelWidth;
// How far ahead a kernel that is bound by memory prefetches each stream.
constexpr int64_t kStreamAheadBytes = 384;
// How much of each stream a waiting thread may fetch.
constexpr int64_t kWaitAheadBytes = 48 << 10;

struct Matrix {
  Value weight;
  std::optional<Value> bias;
  PackedWeight packing;
  std::optional<int64_t> scratch_offset;  // A weight that is not a parameter is packed here on every run.

  const std::byte* packed(const Frame& frame) const {
    return scratch_offset ? frame.shared_scratch + *scratch_offset : frame.panels[weight.id];
  }
};

struct Branch {
  Matrix matrix;
  std::optional<Matrix> multiplier;
  std::optional<Activation> activation;
  std::optional<Value> residual;
  Value output;
  int64_t first_panel =
      0;  // Panels are numbered through all branches, each padded to a round of the streams.
};

// Some panels of one branch, for one tile.
struct Patch {
  const Branch& branch;
  int64_t first_panel;
  int64_t panel_count;
  int64_t group;  // The next task is this many panels on.
  const Tiling& tiling;
  int64_t tile;
  const float* rows;
};

class LinearStep final : public Step {
 public:
  LinearStep(const fused::Linear& work, const Setting& setting)
      : input_(work.input),
        rows_(setting.graph.shape(input_)),
        depth_(setting.graph.shape(input_).columns()),
        rounding_(work.rounding),
        bf16_pairs_(work.rounding == DType::bf16 && setting.target.matmul.multiply_bf16_pairs != nullptr),
        scratch_bytes_(
            round_up(rows_(setting.most) * Panels::padded(depth_) * size_of(DType::f32), kAlignment)) {
    if (work.norm) norm_.emplace(setting.graph, *work.norm);
    int64_t bytes_per_panel = 1;
    for (const fused::Branch& branch : work.branches) {
      Branch& added = branches_.emplace_back(Branch{.matrix = make_matrix(branch.projection, setting),
                                                    .activation = branch.activation,
                                                    .residual = branch.residual,
                                                    .output = branch.output,
                                                    .first_panel = panel_count_});
      if (branch.multiplier) added.multiplier = make_matrix(*branch.multiplier, setting);
      const Panels& panels = added.matrix.packing.panels;
      panel_count_ += round_up(panels.count, kStreams);
      bytes_per_panel = std::max(bytes_per_panel, panels.panel_bytes * (added.multiplier ? 2 : 1));
    }
    cached_panels_ = setting.l2_bytes / 2 / bytes_per_panel;  // The other half is for the passing tiles.
  }

  std::string kernel() const override {
    return fmt::format("matmul_{}x{}", bf16_pairs_ ? "bf16" : "f32",
                       name_of(branches_[0].matrix.packing.panels.dtype));
  }

  Needs needs(const Setting& setting) const override {
    const int64_t floats = work_floats() + setting.target.matmul.tile_rows * tile_depth();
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
    // Each thread makes its own copy of a lone tile, which is quicker than waiting for one and fetching it.
    const bool lone_tile = tiling.count() == 1;
    const auto tile_data = [&](int64_t tile, int thread) {
      if (lone_tile) return frame.scratch(thread) + work_floats();
      return reinterpret_cast<float*>(frame.shared_scratch) + tiling.first_row(tile) * tile_depth();
    };
    const auto fill = [&](int64_t tile, int thread) {
      fill_tile(frame, tiling.first_row(tile), {tile_data(tile, thread), tiling.rows(tile), 0},
                frame.scratch(thread));
    };
    if (!lone_tile) frame.for_each(tiling.count(), tiling.rows(0) * depth_, fill);

    const LinearTasks tasks(panel_count_, cached_panels_, tiling.count(), frame.pool.threads());
    frame.pool.run(tasks.count(), [&](int64_t index, int thread) {
      if (lone_tile && frame.is_first_visit(thread)) {
        fill(0, thread);
        if (const Step* next = frame.next_streaming)
          frame.pool.expect(thread, next->first_weights(frame, thread));
      }
      const LinearTasks::Task task = tasks[index];
      const Branch& branch = branch_of(task.first_panel);
      const int64_t first = task.first_panel - branch.first_panel;
      const int64_t count =
          std::min(task.end_panel - branch.first_panel, branch.matrix.packing.panels.count) - first;
      for (int64_t tile = task.first_tile; count > 0 && tile < task.end_tile; ++tile) {
        compute(frame, {branch, first, count, tasks.group(), tiling, tile, tile_data(tile, thread)},
                frame.scratch(thread));
      }
    });
  }

  bool streams_weights() const override { return true; }

  Streams first_weights(const Frame& frame, int thread) const override {
    const int64_t panel = LinearTasks::first_panel_of_share(panel_count_, thread, frame.pool.threads());
    const Branch& branch = branch_of(panel);
    if (branch.matrix.scratch_offset) return {};
    const PackedWeight& packing = branch.matrix.packing;
    const int64_t offset = packing.offset(round_down(panel - branch.first_panel, kStreams));
    return {branch.matrix.packed(frame) + offset, packing.stream_bytes(), kStreams,
            std::min(packing.stream_bytes() - offset, kWaitAheadBytes)};
  }

 private:
  Matrix make_matrix(const fused::Projection& projection, const Setting& setting) {
    Matrix matrix{projection.weight, projection.bias, setting.packing_of(projection.weight)};
    if (!setting.graph[projection.weight].is<op::Parameter>()) {
      matrix.scratch_offset = scratch_bytes_;
      scratch_bytes_ += matrix.packing.bytes();
    }
    bf16_pairs_ = bf16_pairs_ && matrix.packing.panels.dtype == DType::bf16;
    return matrix;
  }

  template <typename Visit>
  void for_matrices(Visit visit) const {
    for (const Branch& branch : branches_) {
      visit(branch.matrix);
      if (branch.multiplier) visit(*branch.multiplier);
    }
  }

  const Branch& branch_of(int64_t panel) const {
    const Branch* branch = &branches_.back();
    while (branch->first_panel > panel) --branch;
    return *branch;
  }

  static void pack_weight(const Frame& frame, const Matrix& matrix) {
    const Panels& panels = matrix.packing.panels;
    frame.for_each(panels.count, panels.width * panels.depth, [&](int64_t panel, int /*thread*/) {
      const float* rows = frame.floats(matrix.weight) + panel * panels.width * panels.depth;
      matrix.packing.pack(panel, reinterpret_cast<const std::byte*>(rows),
                          frame.shared_scratch + *matrix.scratch_offset);
    });
  }

  // The elements of one row in a tile.
  int64_t tile_depth() const { return bf16_pairs_ ? Panels::padded(depth_) / 2 : Panels::padded(depth_); }

  // The start of a thread's scratch holds a row on its way into a tile, or the results of a patch.
  int64_t work_floats() const {
    return std::max(round_up(depth_, kTaskColumns), 2 * kMaxTileRows * kTaskColumns);
  }

  void fill_tile(const Frame& frame, int64_t first_row, TileRow place, float* scratch) const {
    for (; place.row < place.rows; ++place.row) {
      const float* row = frame.floats(input_) + (first_row + place.row) * depth_;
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

  static Prefetch prefetch_for(const Frame& frame, const PackedWeight& packing, const Patch& patch) {
    const int64_t tiles = patch.tiling.count();
    const bool bound_by_memory = tiles == 1 && 2 * patch.tiling.rows(0) <= frame.target.matmul.tile_rows;
    if (bound_by_memory) return {.offset = kStreamAheadBytes};
    // Each tile fetches its share of the next task's panels, so memory stays busy while these are reused.
    const int64_t next = packing.offset(patch.first_panel + patch.group) - packing.offset(patch.first_panel);
    return {.offset = next + patch.tile * packing.panels.panel_bytes / tiles,
            .step = divide_up(kCacheLine, tiles)};
  }

  Strided multiply(const Frame& frame, const Matrix& matrix, const Patch& patch, float* out) const {
    const MatmulKernels& kernels = frame.target.matmul;
    const PackedWeight& packing = matrix.packing;
    const Multiply run_kernel = bf16_pairs_ ? kernels.multiply_bf16_pairs
                                            : kernels.multiply[static_cast<size_t>(packing.panels.dtype)];
    run_kernel({.rows = patch.rows,
                .row_count = patch.tiling.rows(patch.tile),
                .panels = matrix.packed(frame) + packing.offset(patch.first_panel),
                .panel_stride = packing.stride(patch.first_panel),
                .panel_count = patch.panel_count,
                .depth = tile_depth(),
                .out = out,
                .out_stride = kTaskColumns,
                .prefetch = prefetch_for(frame, packing, patch)});
    return {out, kTaskColumns};
  }

  void compute(const Frame& frame, const Patch& patch, float* scratch) const {
    const Branch& branch = patch.branch;
    const Panels& panels = branch.matrix.packing.panels;
    const int64_t column = patch.first_panel * panels.width;
    const int64_t corner = patch.tiling.first_row(patch.tile) * panels.rows + column;
    const auto bias_of = [&](const Matrix& matrix) {
      return Strided{matrix.bias ? frame.floats(*matrix.bias) + column : nullptr};
    };
    Combination combination{.bias = bias_of(branch.matrix),
                            .activation = branch.activation,
                            .out = frame.floats(branch.output) + corner,
                            .out_stride = panels.rows,
                            .rows = patch.tiling.rows(patch.tile),
                            .columns = std::min(patch.panel_count * panels.width, panels.rows - column)};
    if (branch.residual) combination.residual = {frame.floats(*branch.residual) + corner, panels.rows};
    prefetch_far_rows(combination);

    combination.value = multiply(frame, branch.matrix, patch, scratch);
    if (branch.multiplier) {
      combination.multiplier =
          multiply(frame, *branch.multiplier, patch, scratch + combination.rows * kTaskColumns);
      combination.multiplier_bias = bias_of(*branch.multiplier);
    }
    frame.target.rows.combine(combination);
  }

  // The output and the residual are a few lines in each of several rows, which no prefetcher foresees.
  static void prefetch_far_rows(const Combination& combination) {
    for (int64_t row = 0; row < combination.rows; ++row) {
      for (int64_t column = 0; column < combination.columns; column += kCacheLine / size_of(DType::f32)) {
        const int64_t at = row * combination.out_stride + column;
        __builtin_prefetch(combination.out + at, 1);
        if (combination.residual.data != nullptr) __builtin_prefetch(combination.residual.data + at);
      }
    }
  }

  Value input_;
  RowCount rows_;
  int64_t depth_;
  std::optional<Norm> norm_;
  DType rounding_;
  bool bf16_pairs_;
  int64_t scratch_bytes_;
  std::vector<Branch> branches_;
  int64_t panel_count_ = 0;
  int64_t cached_panels_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_step(const fused::Linear& work, const Setting& setting) {
  return std::make_unique<LinearStep>(work, setting);
}

}  // namespace assay::cpu
