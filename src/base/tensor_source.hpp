#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/dtype.hpp"

namespace assay {

struct CodedRows;
struct Encoding;

// A rectangle of a tensor, seen as a matrix whose columns are its last dimension.
struct Block {
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
};

// A tensor that stays where it is stored and is read in pieces, so that loading holds no second copy.
class TensorSource {
 public:
  TensorSource(DType dtype, std::vector<int64_t> shape) : dtype_(dtype), shape_(std::move(shape)) {}
  virtual ~TensorSource() = default;

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t columns() const { return shape_.empty() ? 1 : shape_.back(); }
  int64_t rows() const;
  // As stored.
  int64_t bytes() const;

  // Null unless the tensor is quantized. Its dtype is then f32, and `read` gives what the codes stand for.
  virtual const Encoding* encoding() const { return nullptr; }
  // The name of its encoding, or else of its dtype.
  std::string_view format_name() const;
  bool has_format_of(const TensorSource& other) const;

  // Writes the block's elements to `out`, row after row with no gaps. Any thread may call it.
  virtual void read(const Block& block, std::byte* out) const = 0;
  // Whole rows of a quantized tensor, as they are coded. Any thread may call it.
  virtual void read_coded(int64_t first_row, int64_t count, CodedRows& out) const;

  // The whole tensor, widened.
  std::vector<float> read_floats() const;

 private:
  DType dtype_;
  std::vector<int64_t> shape_;
};

using Tensor = std::shared_ptr<const TensorSource>;

// `values`, rounded to `dtype` and kept in memory.
Tensor tensor_of(DType dtype, std::vector<int64_t> shape, std::span<const float> values);

struct Uniform {
  uint64_t seed = 0;
  float center = 0;
  float radius = 1;
};

// Seeded values in center +- radius, made when they are read.
Tensor random_tensor(DType dtype, std::vector<int64_t> shape, Uniform distribution);

}  // namespace assay
