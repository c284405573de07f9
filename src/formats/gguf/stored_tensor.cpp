#include "formats/gguf/stored_tensor.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/coded_tensor.hpp"
#include "base/error.hpp"
#include "base/known_encodings.hpp"
#include "base/tensor_views.hpp"
#include "formats/gguf/tensor_types.hpp"

namespace assay::gguf {
namespace {

auto uninitialized_bytes(int64_t count) { return std::make_unique_for_overwrite<std::byte[]>(count); }

// A tensor's rows as they are stored. Any run of them takes one read, interleaved or not.
struct StoredRows {
  File file;
  int64_t offset;
  int64_t row_bytes;
  int64_t head_rows;  // Zero unless interleaved.

  int64_t place_of(int64_t row) const {
    const int64_t lane = row % head_rows;
    const int64_t half = head_rows / 2;
    return row - lane + 2 * (lane % half) + lane / half;
  }

  void read(int64_t first, int64_t count, std::byte* out) const {
    if (head_rows == 0 || count == 0) return read_stored(first, count, out);
    int64_t lowest = place_of(first);
    int64_t highest = lowest;
    for (int64_t row = first; row < first + count; ++row) {
      lowest = std::min(lowest, place_of(row));
      highest = std::max(highest, place_of(row));
    }
    const auto stored = uninitialized_bytes((highest + 1 - lowest) * row_bytes);
    read_stored(lowest, highest + 1 - lowest, stored.get());
    for (int64_t row = first; row < first + count; ++row, out += row_bytes)
      std::memcpy(out, &stored[(place_of(row) - lowest) * row_bytes], row_bytes);
  }

  void read_stored(int64_t first, int64_t count, std::byte* out) const {
    file->read(offset + first * row_bytes, std::span(out, count * row_bytes));
  }
};

class FloatRows final : public TensorSource {
 public:
  // Each entry of a vector counts as one of the `stored` rows.
  FloatRows(DType type, std::vector<int64_t> dims, StoredRows stored)
      : TensorSource(type, std::move(dims)), stored_(std::move(stored)) {}

  void read(const Block& block, std::byte* out) const override {
    if (shape().size() < 2) return stored_.read(block.column, block.rows * block.columns, out);
    if (block.columns == columns()) return stored_.read(block.row, block.rows, out);
    const int64_t size = size_of(dtype());
    const auto whole_row = uninitialized_bytes(stored_.row_bytes);
    for (int64_t row = 0; row < block.rows; ++row, out += block.columns * size) {
      stored_.read(block.row + row, 1, whole_row.get());
      std::memcpy(out, whole_row.get() + block.column * size, block.columns * size);
    }
  }

 private:
  StoredRows stored_;
};

class BlockRows final : public CodedTensor {
 public:
  BlockRows(const TensorType& type, const StoredTensor& tensor, StoredRows stored)
      : CodedTensor(*encodings::gguf_block(type.name), tensor.entry.shape,
                    {tensor.file->name(), tensor.name}),
        type_(type),
        stored_(std::move(stored)) {}

 private:
  void unpack(int64_t first_row, CodedRows& out) const override {
    const auto blocks = uninitialized_bytes(out.rows * stored_.row_bytes);
    stored_.read(first_row, out.rows, blocks.get());
    type_.unpack(reinterpret_cast<const uint8_t*>(blocks.get()), out);
  }

  const TensorType& type_;
  StoredRows stored_;
};

const TensorType& supported_type(const StoredTensor& tensor) {
  const TensorType* type = find_tensor_type(tensor.entry.type);
  if (type != nullptr && type->is_supported()) return *type;
  refuse(tensor.file->name(), tensor.name,
         fmt::format("the type {}, which is not supported",
                     type != nullptr ? display_name(*type) : fmt::format("with id {}", tensor.entry.type)),
         fmt::format("Use a file whose types are among {}.", supported_type_names()));
}

}  // namespace

Tensor StoredTensor::open(int64_t heads) const {
  const TensorType& type = supported_type(*this);
  const std::vector<int64_t>& shape = entry.shape;
  const int64_t row_weights = type.floats && shape.size() < 2 ? 1 : shape.back();
  const int64_t row_bytes = row_weights / type.block_weights * type.block_bytes;
  const int64_t rows = entry.bytes / row_bytes;
  if (heads > 0 && (rows % heads != 0 || rows / heads % 2 != 0))
    refuse(file->name(), name, fmt::format("{} rows, which do not make {} heads of even size", rows, heads));

  StoredRows stored = {file, entry.offset, row_bytes, heads > 0 ? rows / heads : 0};
  if (type.floats) return std::make_shared<FloatRows>(*type.floats, shape, std::move(stored));
  Tensor coded = std::make_shared<BlockRows>(type, *this, std::move(stored));
  // A slice of a vector has no encoding.
  return shape.size() == 1 ? sliced(std::move(coded), 0, shape[0]) : coded;
}

}  // namespace assay::gguf
