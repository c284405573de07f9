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

// What one thread reads into.
struct Buffers {
  std::vector<std::byte> stored;
  CodedRows coded;
};

// A piece is whole panels of one matrix.
std::vector<Piece> cut_into_pieces(std::span<const WeightLoad> loads) {
  std::vector<Piece> pieces;
  for (const auto& [slot, tensor] : loads) {
    const int64_t row_bytes =
        tensor.columns() * (slot.packing && slot.packing->coded ? 1 : size_of(tensor.dtype()));
    const int64_t step =
        round_up(divide_up(kPieceBytes, row_bytes), slot.packing ? slot.packing->panels.width : 1);
    const int64_t matrix_rows = slot.packing ? slot.packing->panels.rows : tensor.rows();
    for (int64_t start = 0; start < tensor.rows(); start += matrix_rows) {
      for (int64_t row = 0; row < matrix_rows; row += step) {
        pieces.push_back(
            {&slot,
             &tensor,
             {.row = start + row, .rows = std::min(step, matrix_rows - row), .columns = tensor.columns()}});
      }
    }
  }
  return pieces;
}

void load_piece(const Piece& piece, Buffers& buffers, std::byte* memory) {
  const Block& block = piece.block;
  const std::optional<PackedWeight>& packing = piece.slot->packing;
  const int64_t row_bytes = block.columns * size_of(piece.tensor->dtype());
  if (packing && packing->coded) {
    piece.tensor->read_coded(block.row, block.rows, buffers.coded);
  } else {
    buffers.stored.resize(std::max<size_t>(buffers.stored.size(), block.rows * row_bytes));
    piece.tensor->read(block, buffers.stored.data());
  }

  std::byte* const out = memory + piece.slot->offset;
  if (!packing) {
    float* const first = reinterpret_cast<float*>(out) + block.row * block.columns;
    return widen(piece.tensor->dtype(), buffers.stored.data(), std::span(first, block.rows * block.columns));
  }
  std::byte* const matrix = out + block.row / packing->panels.rows * packing->matrix_bytes();
  for (int64_t row = 0; row < block.rows; row += packing->panels.width) {
    const int64_t panel = (block.row % packing->panels.rows + row) / packing->panels.width;
    if (packing->coded) {
      packing->coded->pack(buffers.coded, row, matrix + packing->offset(panel));
    } else {
      packing->pack(panel, buffers.stored.data() + row * row_bytes, matrix);
    }
  }
}

}  // namespace

void load_weights(std::span<const WeightLoad> loads, ThreadPool& pool, std::byte* memory) {
  const std::vector<Piece> pieces = cut_into_pieces(loads);
  std::vector<Buffers> buffers(pool.threads());
  pool.run(std::ssize(pieces),
           [&](int64_t index, int thread) { load_piece(pieces[index], buffers[thread], memory); });
}

}  // namespace assay::cpu
