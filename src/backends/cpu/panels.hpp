#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels.hpp"
#include "base/arithmetic.hpp"

// The layouts of the two operands of a PanelProduct.
namespace assay::cpu {

// A weight [rows, depth] in its stored type, cut into panels of `width` rows. A panel is [k][row], except
// that bf16 is [k / 2][row][2]: a lane then widens with one shift or mask, and suits the bf16 dot product as
// it is. Rows and depth are padded with zeros.
struct Panels {
  DType dtype = DType::f32;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t width = 0;
  // Panels are dealt in turn to this many stretches of memory. A kernel that reads neighbouring panels side
  // by side then follows long streams, which the processor's prefetcher serves a tenth faster than short
  // ones.
  int64_t streams = 1;

  // Leaves bf16 with whole chunks of pairs too.
  static constexpr int64_t padded(int64_t depth) { return round_up(depth, 2 * kDepthChunk); }

  int64_t count() const { return divide_up(rows, width); }
  int64_t panel_bytes() const { return padded(depth) * width * size_of(dtype); }
  int64_t stream_bytes() const { return divide_up(count(), streams) * panel_bytes(); }
  int64_t bytes() const { return streams * stream_bytes(); }
  int64_t offset(int64_t index) const {
    return index % streams * stream_bytes() + index / streams * panel_bytes();
  }

  // Packs panel `index` into `packed`, the start of all panels. `in` holds that panel's rows, as they are
  // stored.
  void pack(int64_t index, const std::byte* in, std::byte* packed) const;
  void unpack_row(const std::byte* packed, int64_t row, float* out) const;
};

// Activations go to the kernel in tiles of a few rows, laid out as [k / chunk][row][chunk], so that a tile is
// one stream. Tiles are as even as they can be: 8 rows make two of 4, where 6 and 2 would leave pipes idle.
class Tiling {
 public:
  Tiling(int64_t rows, int most_rows) : rows_(rows), count_(divide_up(rows, most_rows)) {}

  int64_t count() const { return count_; }
  int64_t first_row(int64_t tile) const { return tile * rows_ / count_; }
  int rows(int64_t tile) const { return static_cast<int>(first_row(tile + 1) - first_row(tile)); }

 private:
  int64_t rows_;
  int64_t count_;
};

// One row's place in a tile.
struct TileRow {
  float* tile;
  int rows;
  int row;

  // Both pad with zeros to Panels::padded(depth) values. The second packs two to an element, and they must be
  // bf16.
  void write(const float* values, int64_t depth) const;
  void write_bf16_pairs(const float* values, int64_t depth) const;
};

}  // namespace assay::cpu
