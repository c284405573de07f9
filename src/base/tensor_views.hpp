#pragma once

#include "base/tensor_source.hpp"

// Tensors that read from others. Those that only choose rows keep a quantized tensor's encoding.
namespace assay {

// Rows of a tensor, seen as a matrix whose columns are its last dimension.
struct RowRun {
  Tensor tensor;
  int64_t first = 0;
  int64_t count = 0;
};

// The runs' rows in order, as a tensor of `shape`. All must have one dtype, encoding and row length.
Tensor joined_rows(std::vector<int64_t> shape, std::vector<RowRun> runs);
// Tensors of one shape, along a new first dimension.
Tensor stacked(const std::vector<Tensor>& parts);
// `count` entries of a vector, rows of a matrix, or rows of each matrix in a stack.
Tensor sliced(Tensor whole, int64_t first, int64_t count);
Tensor transposed(Tensor matrix);
// x + addend for each element x, in f32.
Tensor shifted(Tensor tensor, float addend);

}  // namespace assay
