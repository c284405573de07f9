#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/encoding.hpp"
#include "formats/stored_tensor.hpp"

namespace assay::quantized {

// The scales or offsets of a weight [..., N, K]: `width` of them for each block of rows of each matrix.
class ScaleGrid {
 public:
  // One block for each matrix, or one for the whole stack.
  static constexpr int kAllRows = 0;

  // For a float `type`, any of the three will do.
  ScaleGrid(StoredTensor tensor, ScaleType type, const std::vector<int64_t>& weight_shape, int block_rows,
            int64_t width);

  ScaleType type() const { return type_; }
  // What is wrong with the tensor. The grid can be read only if both are empty.
  std::string wrong_type() const;
  std::string wrong_shape() const;

  // Writes `width` values for each of these rows of the weight.
  void read(int64_t first_row, int64_t rows, float* out) const;

 private:
  int64_t block_of(int64_t row) const;
  void read_blocks(int64_t first, int64_t count, float* out) const;

  StoredTensor tensor_;
  ScaleType type_;
  std::vector<int64_t> shape_;
  int64_t matrix_rows_;
  int64_t block_rows_;
  int64_t width_;
};

}  // namespace assay::quantized
