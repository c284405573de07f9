#include "formats/quantized/scale_grid.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/known_encodings.hpp"
#include "base/small_floats.hpp"
#include "formats/quantized/module.hpp"

namespace assay::quantized {
namespace {

using ByteTable = std::array<float, 256>;

ByteTable table_of(float (*value)(uint8_t)) {
  ByteTable table{};
  for (size_t i = 0; i < table.size(); ++i) table[i] = value(static_cast<uint8_t>(i));
  return table;
}

const ByteTable& values_of(ScaleType type) {
  static const std::array kTables = {table_of(e4m3_to_float), table_of(e8m0_to_float)};
  return kTables[type == ScaleType::e4m3 ? 0 : 1];
}

bool is_byte(ScaleType type) { return type == ScaleType::e4m3 || type == ScaleType::e8m0; }

}  // namespace

ScaleGrid::ScaleGrid(StoredTensor tensor, ScaleType type, const std::vector<int64_t>& weight_shape,
                     int block_rows, int64_t width)
    : tensor_(std::move(tensor)),
      type_(!is_byte(type) && tensor_.float_type() ? encodings::scale_type(*tensor_.float_type()) : type),
      shape_(weight_shape.begin(), weight_shape.end() - 2),
      matrix_rows_(weight_shape.end()[-2]),
      block_rows_(block_rows == kAllRows ? matrix_rows_ : block_rows),
      width_(width) {
  if (block_rows == kAllRows && tensor_.elements() == width) {
    for (const int64_t matrices : std::exchange(shape_, {})) matrix_rows_ *= matrices;
    block_rows_ = matrix_rows_;
  }
  shape_.insert(shape_.end(), {divide_up(matrix_rows_, block_rows_), width});
}

std::string ScaleGrid::wrong_type() const {
  if (!is_byte(type_)) return tensor_.float_type() ? "" : type_fault(tensor_, "F32, F16 or BF16");
  if (tensor_.dtype == "U8") return "";
  return type_fault(tensor_, type_ == ScaleType::e4m3 ? "F8_E4M3" : "F8_E8M0");
}

std::string ScaleGrid::wrong_shape() const { return shape_fault(tensor_, shape_); }

int64_t ScaleGrid::block_of(int64_t row) const {
  return row / matrix_rows_ * divide_up(matrix_rows_, block_rows_) + row % matrix_rows_ / block_rows_;
}

void ScaleGrid::read_blocks(int64_t first, int64_t count, float* out) const {
  const std::optional<DType> floats = tensor_.float_type();
  const int64_t size = floats ? size_of(*floats) : 1;
  std::vector<std::byte> stored(count * width_ * size);
  tensor_.read(first * width_ * size, stored);
  if (floats) return widen(*floats, stored.data(), std::span(out, count * width_));
  const ByteTable& values = values_of(type_);
  for (const std::byte code : stored) *out++ = values[static_cast<uint8_t>(code)];
}

void ScaleGrid::read(int64_t first_row, int64_t rows, float* out) const {
  if (block_rows_ == 1) return read_blocks(first_row, rows, out);
  const int64_t first = block_of(first_row);
  const int64_t count = block_of(first_row + rows - 1) - first + 1;
  std::vector<float> blocks(count * width_);
  read_blocks(first, count, blocks.data());
  for (int64_t row = first_row; row < first_row + rows; ++row)
    out = std::copy_n(blocks.data() + (block_of(row) - first) * width_, width_, out);
}

}  // namespace assay::quantized
