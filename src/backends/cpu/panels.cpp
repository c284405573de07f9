#include "backends/cpu/panels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace assay::cpu {
namespace {

// The bytes of one row that lie together in a panel.
int64_t unit_bytes(DType dtype) { return dtype == DType::f16 ? 2 : 4; }

// Moves 4 x 4 units at a time, which compilers turn into vector shuffles.
template <typename Unit>
void transpose(const std::byte* in, int64_t row_bytes, int64_t rows, int64_t width, std::byte* out) {
  constexpr int64_t kSide = 4;
  constexpr int64_t kUnit = sizeof(Unit);
  using Quad = std::array<Unit, kSide>;
  const int64_t whole_rows = round_down(rows, kSide);
  const int64_t whole_bytes = round_down(row_bytes, sizeof(Quad));
  for (int64_t row = 0; row < whole_rows; row += kSide) {
    for (int64_t at = 0; at < whole_bytes; at += sizeof(Quad)) {
      std::array<Quad, kSide> square;
#pragma GCC unroll 4
      for (int i = 0; i < kSide; ++i) std::memcpy(&square[i], in + (row + i) * row_bytes + at, sizeof(Quad));
#pragma GCC unroll 4
      for (int i = 0; i < kSide; ++i) {
        const Quad column = {square[0][i], square[1][i], square[2][i], square[3][i]};
        std::memcpy(out + (at + i * kUnit) * width + row * kUnit, &column, sizeof(Quad));
      }
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = row < whole_rows ? whole_bytes : 0; at < row_bytes; at += kUnit) {
      std::memcpy(out + at * width + row * kUnit, in + row * row_bytes + at, std::min(kUnit, row_bytes - at));
    }
  }
}

}  // namespace

void PackedWeight::pack(int64_t panel, const std::byte* in, std::byte* packed) const {
  std::byte* const out = packed + offset(panel);
  const int64_t filled = std::min(panels.width, panels.rows - panel * panels.width);
  if (filled < panels.width || panels.depth < Panels::padded(panels.depth))
    std::memset(out, 0, panels.panel_bytes);
  const int64_t row_bytes = panels.depth * size_of(panels.dtype);
  if (panels.width == 1) {
    std::memcpy(out, in, row_bytes);
    return;
  }
  const auto move_units = unit_bytes(panels.dtype) == 2 ? transpose<uint16_t> : transpose<uint32_t>;
  move_units(in, row_bytes, filled, panels.width, out);
}

void PackedWeight::unpack_row(const std::byte* packed, int64_t row, float* out) const {
  const DType dtype = panels.dtype;
  const int64_t width = panels.width;
  const std::byte* const first = packed + offset(row / width) + row % width * unit_bytes(dtype);
  if (width == 1) return widen(dtype, first, std::span(out, panels.depth));
  const auto* halves = reinterpret_cast<const uint16_t*>(first);
  for (int64_t k = 0; k < panels.depth; ++k) {
    out[k] = dtype == DType::bf16  ? bf16_to_float(halves[(k & ~1) * width + (k & 1)])
             : dtype == DType::f16 ? f16_to_float(halves[k * width])
                                   : reinterpret_cast<const float*>(first)[k * width];
  }
}

void PackedWeight::decode_row(DecodePanel decode, const std::byte* packed, int64_t row, float* scratch,
                              float* out) const {
  for (int64_t first = 0; first < panels.depth; first += kUnpackBlocks * kQ8Block) {
    const int64_t count = std::min(kUnpackBlocks * kQ8Block, panels.depth - first);
    decode({&*coded, packed + offset(row / panels.width), first / kQ8Block, divide_up(count, kQ8Block)},
           scratch);
    for (int64_t k = 0; k < count; ++k) out[first + k] = scratch[k * panels.width + row % panels.width];
  }
}

void TileRow::write(const float* values, int64_t depth) const {
  float* out = tile + row * kDepthChunk;
  const int64_t stride = rows * kDepthChunk;
  int64_t k = 0;
#pragma GCC unroll 8
  for (; k + kDepthChunk <= depth; k += kDepthChunk, out += stride)
    std::memcpy(out, values + k, kDepthChunk * sizeof(float));
  for (; k < Panels::padded(depth); k += kDepthChunk, out += stride) {
    for (int i = 0; i < kDepthChunk; ++i) out[i] = k + i < depth ? values[k + i] : 0;
  }
}

void TileRow::write_bf16_pairs(const float* values, int64_t depth) const {
  constexpr int kChunkValues = 2 * kDepthChunk;
  float* out = tile + row * kDepthChunk;
  const int64_t stride = rows * kDepthChunk;
  const auto write_chunk = [&](const float* chunk) {
    std::array<uint16_t, kChunkValues> halves{};
    for (int i = 0; i < kChunkValues; ++i)
      halves[i] = static_cast<uint16_t>(std::bit_cast<uint32_t>(chunk[i]) >> 16);
    std::memcpy(out, halves.data(), sizeof halves);
    out += stride;
  };
  int64_t k = 0;
  for (; k + kChunkValues <= depth; k += kChunkValues) write_chunk(values + k);
  if (k == depth) return;
  std::array<float, kChunkValues> last{};
  std::copy(values + k, values + depth, last.begin());
  write_chunk(last.data());
}

}  // namespace assay::cpu
