// Matmuls, in two phases: the rows are normalized, rounded and laid out in tiles; then threads share out the
// panels.

#include <fmt/core.h>

#include <utility>

#include "backends/cpu/steps/row_transforms.hpp"

namespace assay::cpu {
namespace {

// The most outputs of a row that one task computes.
constexpr int64_t kTaskColumns = 256;
// Tiles in a task: enough to pay for fetching its panels, and few enough for threads to end together.
constexpr int64_t kTaskTiles = 12;
// How far ahead a kernel that is bound by memory prefetches each stream.
constexpr int64_t kStreamAheadBytes = 512;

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

// Some panels of one branch, for some tiles.
struct Task {
  const Branch* branch;
  int64_t first_panel;
  int64_t panel_count;
  int64_t first_tile;
  int64_t end_tile;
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
      bytes_per_panel =
          std::max(bytes_per_panel, added.matrix.panels.panel_bytes() * (added.multiplier ? 2 : 1));
    }
    // A task's panels and the next task's share the second-level cache with the passing tiles.
    cached_panels_ = std::clamp<int64_t>(setting.l2_bytes / 4 / bytes_per_panel, 1,
                                         kTaskColumns / setting.target.matmul.panel_width);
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

    const int64_t group = tiling.count() == 1 ? frame.target.matmul.stream_panels : cached_panels_;
    const int64_t row_blocks = divide_up(tiling.count(), kTaskTiles);
    int64_t groups = 0;
    for (const Branch& branch : branches_) groups += divide_up(branch.matrix.panels.count(), group);
    // Row blocks count fastest, so a thread keeps its panels in cache from one task to the next.
    frame.pool.run(groups * row_blocks, [&](int64_t index, int thread) {
      const Branch* branch = branches_.data();
      int64_t first_panel = index / row_blocks * group;
      for (; first_panel >= branch->matrix.panels.count(); ++branch) {
        first_panel -= round_up(branch->matrix.panels.count(), group);
      }
      const int64_t block = index % row_blocks;
      const Task task{branch, first_panel, std::min(group, branch->matrix.panels.count() - first_panel),
                      block * tiling.count() / row_blocks, (block + 1) * tiling.count() / row_blocks};
      for (int64_t tile = task.first_tile; tile < task.end_tile; ++tile) {
        compute(frame, task, tiling, tile, frame.scratch(thread));
      }
    });
  }

 private:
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
    const int64_t panel_bytes = matrix.panels.panel_bytes();
    const std::byte* panels = matrix.scratch_offset ? frame.shared_scratch + *matrix.scratch_offset
                                                    : frame.panels[matrix.weight.id];
    PanelProduct product{.rows = tile_data(frame, tiling, tile),
                         .row_count = tiling.rows(tile),
                         .panels = panels + task.first_panel * panel_bytes,
                         .panel_stride = panel_bytes,
                         .panel_count = task.panel_count,
                         .depth = tile_depth(),
                         .out = out,
                         .out_stride = kTaskColumns,
                         .prefetch_offset = kStreamAheadBytes,
                         .prefetch_step = 64};
    if (tiling.count() > 1) {
      // Each tile fetches its share of the next panels, so memory stays busy while these are reused.
      product.prefetch_offset = task.panel_count * panel_bytes + tile * panel_bytes / tiling.count();
      product.prefetch_step = divide_up(64, tiling.count());
    }
    const MatmulKernels& kernels = frame.target.matmul;
    (bf16_pairs_ ? kernels.multiply_bf16_pairs
                 : kernels.multiply[static_cast<size_t>(matrix.panels.dtype)])(product);
    return {out, kTaskColumns};
  }

  void compute(const Frame& frame, const Task& task, const Tiling& tiling, int64_t tile,
               float* scratch) const {
    const Branch& branch = *task.branch;
    const Panels& panels = branch.matrix.panels;
    const int64_t column = task.first_panel * panels.width;
    const int64_t corner = tiling.first_row(tile) * panels.rows + column;
    const auto bias_of = [&](const Matrix& matrix) {
      return Strided{matrix.bias ? frame.floats(*matrix.bias) + column : nullptr};
    };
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
  int64_t cached_panels_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_step(const fused::Linear& work, const Setting& setting) {
  return std::make_unique<LinearStep>(work, setting);
}

}  // namespace assay::cpu
