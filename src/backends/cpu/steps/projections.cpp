#include "backends/cpu/steps/projections.hpp"

#include <fmt/core.h>

namespace assay::cpu {
namespace {

constexpr int64_t kStreams = PackedWeight::kStreams;
static_assert(kStreams <= kMaxPanelsBeside);
// How far ahead a kernel that is bound by memory prefetches each stream.
constexpr int64_t kStreamAheadBytes = 384;
constexpr int64_t kCodedAheadBytes = 768;
// How much of each stream a waiting thread may fetch.
constexpr int64_t kWaitAheadBytes = 48 << 10;

Arithmetic choose_arithmetic(const fused::Linear& work, const Setting& setting) {
  const auto all_weights = [&](auto test) {
    return std::ranges::all_of(work.branches, [&](const fused::Branch& branch) {
      return test(setting.packing_of(branch.projection.weight)) &&
             (!branch.multiplier || test(setting.packing_of(branch.multiplier->weight)));
    });
  };
  if (work.rounding == DType::q8 && all_weights([](const PackedWeight& weight) {
        return weight.coded && weight.coded->encoding->suits_int8();
      })) {
    return Arithmetic::int8;
  }
  if (work.rounding == DType::bf16 && setting.target.matmul.multiply_bf16_pairs != nullptr &&
      all_weights([](const PackedWeight& weight) { return weight.panels.dtype == DType::bf16; })) {
    return Arithmetic::bf16_pairs;
  }
  return Arithmetic::f32;
}

}  // namespace

// Some panels of one branch, for some tiles.
class Projections::Patch {
 public:
  Patch(const Projections& owner, const Frame& frame, const TileRange& rows, const PanelRange& panels,
        int thread)
      : owner_(owner),
        frame_(frame),
        rows_(rows),
        branch_(owner.branch_of(panels.first)),
        thread_(thread),
        first_(panels.first - branch_.first_panel),
        next_(panels.next - branch_.first_panel),
        count_(std::min(panels.end - branch_.first_panel, branch_.matrix.packing.panels.count) - first_),
        tiles_(rows.end_tile - rows.first_tile),
        first_row_(rows.tiling.first_row(rows.first_tile)) {}

  void run() const {
    if (count_ <= 0) return;
    if (branch_.multiplier) multiply(*branch_.multiplier, panel_of(branch_.matrix, first_), false);
    multiply(branch_.matrix, panel_of(branch_.first_read(), next_), true);
  }

 private:
  const std::byte* panel_of(const Matrix& matrix, int64_t panel) const {
    return matrix.packed(frame_) + rows_.expert * matrix.packing.matrix_bytes() +
           matrix.packing.offset(panel);
  }

  std::byte* tile_data(int64_t tile) const {
    return rows_.tiles + rows_.tiling.first_row(tile) * owner_.input_.row_bytes();
  }

  float* results(int64_t tile, bool of_main) const {
    return frame_.scratch(thread_) + (of_main ? 0 : owner_.result_floats_) +
           (rows_.tiling.first_row(tile) - first_row_) * owner_.result_stride_;
  }

  // Each tile fetches its share of the weights that come next, so memory stays busy while these are reused.
  Prefetch share_of_next(int64_t distance, int64_t bytes, int64_t tile) const {
    return {.offset = distance + (tile - rows_.first_tile) * bytes / tiles_,
            .step = divide_up(kCacheLine, tiles_)};
  }

  // `after` is the first panel that will be read afterwards. The main matrix finishes each tile as it goes.
  void multiply(const Matrix& matrix, const std::byte* after, bool is_main) const {
    if (owner_.input_.arithmetic() == Arithmetic::int8) return multiply_codes(matrix, after, is_main);
    const int64_t depth = owner_.input_.tile_depth();
    const int64_t slab = slab_depth(matrix.packing);
    for (int64_t done = 0; done < depth; done += slab) {
      multiply_slab(matrix, done, std::min(slab, depth - done), after, is_main);
    }
  }

  void multiply_codes(const Matrix& matrix, const std::byte* after, bool is_main) const {
    const PackedWeight& packing = matrix.packing;
    const std::byte* const panels = panel_of(matrix, first_);
    for (int64_t tile = rows_.first_tile; tile < rows_.end_tile; ++tile) {
      if (is_main) prefetch_far_rows(tile);
      frame_.target.int8.multiply(
          {.rows = reinterpret_cast<const Q8Block*>(tile_data(tile)),
           .row_count = rows_.tiling.rows(tile),
           .layout = &*packing.coded,
           .panels = panels,
           .panel_stride = packing.stride(first_),
           .panel_count = static_cast<int>(count_),
           .out = results(tile, is_main),
           .out_stride = owner_.result_stride_,
           .prefetch = tiles_ == 1 ? Prefetch{.offset = kCodedAheadBytes}
                                   : share_of_next(after - panels, packing.panels.panel_bytes, tile)});
      if (is_main) finish(tile);
    }
  }

  // Deep weights go in slabs that stay in cache while the tiles pass by. A slab is whole chains, so it
  // changes no bit. Quantized ones are decoded a slab at a time, for a lone tile into the first-level cache.
  int64_t slab_depth(const PackedWeight& packing) const {
    const int64_t depth = owner_.input_.tile_depth();
    if (tiles_ == 1) return packing.coded ? kChainLength : depth;
    const int64_t most = round_down(owner_.cached_bytes_ / (kStreams * element_bytes(packing)), kChainLength);
    return round_up(divide_up(depth, divide_up(depth, most)), kChainLength);
  }

  // What a panel holds for one element of a tile's row.
  int64_t element_bytes(const PackedWeight& packing) const {
    const bool is_pair = owner_.input_.arithmetic() == Arithmetic::bf16_pairs;
    return packing.panels.width * size_of(packing.panels.dtype) * (is_pair ? 2 : 1);
  }

  void multiply_slab(const Matrix& matrix, int64_t start, int64_t length, const std::byte* after,
                     bool is_main) const {
    const PackedWeight& packing = matrix.packing;
    const MatmulKernels& kernels = frame_.target.matmul;
    const Multiply kernel = owner_.input_.arithmetic() == Arithmetic::bf16_pairs
                                ? kernels.multiply_bf16_pairs
                                : kernels.multiply[static_cast<size_t>(packing.panels.dtype)];
    const bool is_last = start + length == owner_.input_.tile_depth();
    const bool is_streamed = is_last && streams_sums();
    const int64_t bytes = length * element_bytes(packing);
    PanelProduct product{.panels = panel_of(matrix, first_),
                         .panel_stride = packing.stride(first_),
                         .panel_count = count_,
                         .depth = length,
                         .out_stride = owner_.result_stride_,
                         .continues = start > 0,
                         .streamed_stride = row_length()};
    if (packing.coded) {
      decode(*packing.coded, start, product);
    } else {
      product.panels += start * element_bytes(packing);
    }
    for (int64_t tile = rows_.first_tile; tile < rows_.end_tile; ++tile) {
      product.row_count = rows_.tiling.rows(tile);
      product.rows = reinterpret_cast<const float*>(tile_data(tile)) + start * product.row_count;
      product.out = results(tile, is_main);
      const std::byte* const next = is_last ? after : product.panels + bytes;
      if (rows_.source != nullptr) {
        copy_slab(tile, start, product);
      } else if (packing.coded) {
        product.prefetch = {.step = 0};
        product.trickle = {.first = product.panels};
      } else if (tiles_ == 1 && 2 * product.row_count <= kernels.tile_rows) {
        product.prefetch = {.offset = kStreamAheadBytes};
      } else {
        product.prefetch = share_of_next(next - product.panels, bytes, tile);
        if (Trickle::suffices(tiles_, element_bytes(packing))) {
          product.trickle = Trickle::share(next, product.panel_stride, element_bytes(packing), length,
                                           tile - rows_.first_tile, tiles_);
        }
      }
      if (is_streamed) {
        product.streamed = frame_.floats(branch_.output) +
                           rows_.output_row(rows_.tiling.first_row(tile)) * row_length() + first_column();
      }
      if (is_main && is_last && !is_streamed) prefetch_far_rows(tile);
      kernel(product);
      if (is_main && is_last && !is_streamed) finish(tile);
    }
  }

  // Makes a slab of a tile just before its only use, and has the kernel fetch what the next is made from.
  void copy_slab(int64_t tile, int64_t start, PanelProduct& product) const {
    const int64_t depth = owner_.input_.depth();
    const float* const first = rows_.source + rows_.tiling.first_row(tile) * depth + start;
    for (TileRow place{reinterpret_cast<float*>(rows_.tiles), product.row_count, 0}; place.row < place.rows;
         ++place.row) {
      place.write(first + place.row * depth, std::min(product.depth, depth - start));
    }
    product.rows = reinterpret_cast<const float*>(rows_.tiles);
    const float* const next =
        tile + 1 < rows_.end_tile ? first + product.row_count * depth : rows_.source + start + product.depth;
    product.trickle = {.first = reinterpret_cast<const std::byte*>(next),
                       .step = depth * size_of(DType::f32),
                       .chain_step = kCacheLine,
                       .panel_step = divide_up(product.depth, kChainLength) * kCacheLine};
  }

  // Points the product at a slab of its panels as floats.
  void decode(const CodedLayout& layout, int64_t start, PanelProduct& product) const {
    float* const decoded = frame_.scratch(thread_) + 2 * owner_.result_floats_;
    const int64_t blocks = divide_up(product.depth, kQ8Block);
    const int64_t floats = blocks * kQ8Block * layout.width;
    for (int64_t panel = 0; panel < count_; ++panel) {
      frame_.target.decode({&layout, product.panels + panel * product.panel_stride, start / kQ8Block, blocks,
                            4 * kCodedAheadBytes},
                           decoded + panel * floats);
    }
    product.panels = reinterpret_cast<const std::byte*>(decoded);
    product.panel_stride = floats * size_of(DType::f32);
  }

  int64_t first_column() const { return first_ * branch_.matrix.packing.panels.width; }
  int64_t row_length() const { return branch_.matrix.packing.panels.rows; }
  int64_t columns() const {
    return std::min(count_ * branch_.matrix.packing.panels.width, row_length() - first_column());
  }

  bool bypasses_cache() const {
    return !owner_.best_ && frame_.outgrows_caches(owner_.rows_(frame_.extents) * row_length());
  }

  // Whether the kernel's sums are the output, in whole cache lines.
  bool streams_sums() const {
    return bypasses_cache() && !branch_.matrix.bias && !branch_.activation && !branch_.multiplier &&
           !branch_.residual && rows_.outputs == nullptr &&
           row_length() % branch_.matrix.packing.panels.width == 0;
  }

  // The output and the residual are a few lines in each of several rows, which no prefetcher foresees.
  void prefetch_far_rows(int64_t tile) const {
    if (owner_.best_ || (bypasses_cache() && !branch_.residual)) return;
    const float* const out = frame_.floats(branch_.output);
    const float* const residual = frame_.floats(branch_.residual);
    const int64_t first = rows_.tiling.first_row(tile);
    for (int64_t row = first; row < first + rows_.tiling.rows(tile); ++row) {
      const int64_t corner = rows_.output_row(row) * row_length() + first_column();
      for (int64_t at = corner, end = corner + columns(); at < end; at += kCacheLine / size_of(DType::f32)) {
        if (!bypasses_cache()) __builtin_prefetch(out + at, 1);
        if (residual != nullptr) __builtin_prefetch(residual + at);
      }
    }
  }

  void finish(int64_t tile) const {
    const int count = rows_.tiling.rows(tile);
    const int run = rows_.outputs != nullptr ? 1 : count;
    for (int done = 0; done < count; done += run) finish_rows(tile, done, run);
  }

  // For rows of a tile that are neighbours in the output too.
  void finish_rows(int64_t tile, int first, int count) const {
    const int64_t stride = owner_.result_stride_;
    const int64_t row = rows_.output_row(rows_.tiling.first_row(tile) + first);
    const int64_t corner = row * row_length() + first_column();
    const auto bias_of = [&](const Matrix& matrix) {
      return Strided{matrix.bias ? frame_.floats(*matrix.bias) + first_column() : nullptr};
    };
    float* const values = results(tile, true) + first * stride;
    Combination combination{.value = {values, stride},
                            .bias = bias_of(branch_.matrix),
                            .activation = branch_.activation,
                            .out = owner_.best_ ? values : frame_.floats(branch_.output) + corner,
                            .out_stride = owner_.best_ ? stride : row_length(),
                            .rows = count,
                            .columns = columns(),
                            .bypasses_cache = bypasses_cache()};
    if (branch_.residual) combination.residual = {frame_.floats(*branch_.residual) + corner, row_length()};
    if (branch_.multiplier) {
      combination.multiplier = {results(tile, false) + first * stride, stride};
      combination.multiplier_bias = bias_of(*branch_.multiplier);
    }
    frame_.target.rows.combine(combination);
    for (int i = 0; i < count && owner_.best_; ++i) {
      owner_.best_->offer(frame_, thread_, row + i, first_column(),
                          std::span(values + i * stride, columns()));
    }
  }

  const Projections& owner_;
  const Frame& frame_;
  const TileRange& rows_;
  const Branch& branch_;
  int thread_;
  // Panels, counted within the branch.
  int64_t first_;
  int64_t next_;
  int64_t count_;
  int64_t tiles_;
  int64_t first_row_;
};

Projections::Projections(const fused::Linear& work, const Setting& setting)
    : input_(work, setting, choose_arithmetic(work, setting)),
      rows_(setting.graph.shape(work.branches[0].output)),
      outputs_per_input_(work.experts && setting.graph.shape(work.input).rank() == 2
                             ? setting.graph.shape(*work.experts).columns()
                             : 1),
      result_stride_(kStreams * setting.target.matmul.panel_width),
      result_floats_(block_tiles() * input_.tile_rows() * result_stride_),
      cached_bytes_(std::max(setting.l2_bytes / 4, kChainLength * result_stride_ * size_of(DType::f32))) {
  for (const fused::Branch& branch : work.branches) {
    Branch& added = branches_.emplace_back(Branch{.matrix = make_matrix(branch.projection, setting),
                                                  .activation = branch.activation,
                                                  .residual = branch.residual,
                                                  .output = branch.output,
                                                  .first_panel = panel_count_});
    if (branch.multiplier) added.multiplier = make_matrix(*branch.multiplier, setting);
    panel_count_ += round_up(added.matrix.packing.panels.count, kStreams);
    if (!branch.top_k) continue;
    best_.emplace(*branch.top_k, shared_bytes_);
    shared_bytes_ += best_->bytes(setting.graph.shape(branch.output).rows(setting.most), setting.threads);
  }
}

Projections::Matrix Projections::make_matrix(const fused::Projection& projection, const Setting& setting) {
  Matrix matrix{projection.weight, projection.bias, setting.packing_of(projection.weight)};
  if (!setting.graph[projection.weight].is<op::Parameter>()) {
    matrix.scratch_offset = shared_bytes_;
    shared_bytes_ += matrix.packing.bytes();
  }
  return matrix;
}

template <typename Visit>
void Projections::for_matrices(Visit visit) const {
  for (const Branch& branch : branches_) {
    visit(branch.matrix);
    if (branch.multiplier) visit(*branch.multiplier);
  }
}

const Projections::Branch& Projections::branch_of(int64_t panel) const {
  const Branch* branch = &branches_.back();
  while (branch->first_panel > panel) --branch;
  return *branch;
}

std::string Projections::arithmetic_name() const {
  constexpr std::array kNames = {"f32", "bf16", "int8"};
  const PackedWeight& first = branches_[0].matrix.packing;
  return fmt::format(
      "{}x{}", kNames[static_cast<size_t>(input_.arithmetic())],
      first.coded ? std::string_view(first.coded->encoding->name) : name_of(first.panels.dtype));
}

Needs Projections::needs() const {
  Needs needs{.shared_scratch_bytes = shared_bytes_};
  int64_t decoded_bytes = 0;
  for_matrices([&](const Matrix& matrix) {
    if (!matrix.scratch_offset) needs.packed.push_back(matrix.weight);
    if (matrix.packing.coded && input_.arithmetic() == Arithmetic::f32) decoded_bytes = cached_bytes_;
  });
  const int64_t floats = std::max(2 * result_floats_, input_.depth());
  needs.thread_scratch_bytes = round_up(floats * size_of(DType::f32) + decoded_bytes, kAlignment);
  return needs;
}

void Projections::begin(const Frame& frame, int64_t rows) const {
  if (best_) best_->clear(frame, rows);
  for_matrices([&](const Matrix& matrix) {
    if (!matrix.scratch_offset) return;
    const Panels& panels = matrix.packing.panels;
    frame.for_each(panels.count, panels.width * panels.depth, [&](int64_t panel, int /*thread*/) {
      const float* weights = frame.floats(matrix.weight) + panel * panels.width * panels.depth;
      matrix.packing.pack(panel, reinterpret_cast<const std::byte*>(weights),
                          frame.shared_scratch + *matrix.scratch_offset);
    });
  });
}

void Projections::fill_tile(const Frame& frame, const TileRange& rows, int64_t tile, int thread) const {
  const int64_t first = rows.tiling.first_row(tile);
  TileRow place{reinterpret_cast<float*>(rows.tiles + first * input_.row_bytes()), rows.tiling.rows(tile), 0};
  for (; place.row < place.rows; ++place.row) {
    input_.write(frame, rows.output_row(first + place.row) / outputs_per_input_, place,
                 frame.scratch(thread));
  }
}

void Projections::compute(const Frame& frame, const TileRange& rows, const PanelRange& panels,
                          int thread) const {
  Patch(*this, frame, rows, panels, thread).run();
}

void Projections::finish(const Frame& frame, int64_t rows) const {
  if (best_) best_->finish(frame, rows, branches_[0].output);
}

Streams Projections::weights_from(const Frame& frame, int64_t panel) const {
  const Branch& branch = branch_of(panel);
  const Matrix& matrix = branch.first_read();
  if (matrix.scratch_offset) return {};
  const PackedWeight& packing = matrix.packing;
  const int64_t offset = packing.offset(round_down(panel - branch.first_panel, kStreams));
  return {matrix.packed(frame) + offset, packing.stream_bytes(), kStreams,
          std::min(packing.stream_bytes() - offset, kWaitAheadBytes)};
}

}  // namespace assay::cpu
