#include "backends/cpu/load_weights.hpp"

namespace assay::cpu {
namespace {

// Small enough to still be in cache when it is packed.
constexpr int64_t kPieceBytes = 256 << 10;

struct Piece {
  const WeightSlot* slot;
  const TensorSource* tensor;
  Block block;
};

std::vector<Piece> cut_into_pieces(std::span<const WeightLoad> loads) {
  std::vector<Piece> pieces;
  for (const auto& [slot, tensor] : loads) {
    const int64_t row_bytes = tensor.columns() * size_of(tensor.dtype());
    const int64_t step =
        round_up(divide_up(kPieceBytes, row_bytes), slot.packing ? slot.packing->panels.width : 1);
    for (int64_t row = 0; row < tensor.rows(); row += step) {
      pieces.push_back(
          {&slot,
           &tensor,
           {.row = row, .rows = std::min(step, tensor.rows() - row), .columns = tensor.columns()}});
    }
  }
  return pieces;
}

void load_piece(const Piece& piece, std::vector<std::byte>& buffer, std::byte* memory) {
  const Block& block = piece.block;
  const int64_t row_bytes = block.columns * size_of(piece.tensor->dtype());
  buffer.resize(std::max<size_t>(buffer.size(), block.rows * row_bytes));
  piece.tensor->read(block, buffer.data());

  std::byte* const out = memory + piece.slot->offset;
  if (const std::optional<PackedWeight>& packing = piece.slot->packing) {
    const int64_t width = packing->panels.width;
    for (int64_t row = 0; row < block.rows; row += width) {
      packing->pack((block.row + row) / width, buffer.data() + row * row_bytes, out);
    }
  } else {
    float* const first = reinterpret_cast<float*>(out) + block.row * block.columns;
    widen(piece.tensor->dtype(), buffer.data(), std::span(first, block.rows * block.columns));
  }
}

}  // namespace

void load_weights(std::span<const WeightLoad> loads, ThreadPool& pool, std::byte* memory) {
  const std::vector<Piece> pieces = cut_into_pieces(loads);
  std::vector<std::vector<std::byte>> buffers(pool.threads());
  pool.run(std::ssize(pieces),
           [&](int64_t index, int thread) { load_piece(pieces[index], buffers[thread], memory); });
}

}  // namespace assay::cpu
