#include "base/tensor_source.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/random.hpp"

namespace assay {
namespace {

class MemoryTensor final : public TensorSource {
 public:
  MemoryTensor(DType type, std::vector<int64_t> dims, std::span<const float> values)
      : TensorSource(type, std::move(dims)), data_(bytes()) {
    if (std::ssize(values) != rows() * columns()) {
      fail("a tensor of {} elements was given {} values", rows() * columns(), values.size());
    }
    narrow(type, values, data_.data());
  }

  void read(const Block& block, std::byte* out) const override {
    const int64_t size = size_of(dtype());
    for (int64_t row = block.row; row < block.row + block.rows; ++row) {
      out = std::copy_n(data_.data() + (row * columns() + block.column) * size, block.columns * size, out);
    }
  }

 private:
  std::vector<std::byte> data_;
};

class RandomTensor final : public TensorSource {
 public:
  RandomTensor(DType type, std::vector<int64_t> dims, Uniform distribution)
      : TensorSource(type, std::move(dims)), distribution_(distribution) {}

  void read(const Block& block, std::byte* out) const override {
    std::vector<float> values(block.columns);
    for (int64_t row = 0; row < block.rows; ++row) {
      const uint64_t key = random_bits(distribution_.seed, block.row + row);
      for (int64_t i = 0; i < block.columns; ++i) {
        const auto bits = static_cast<int32_t>(random_bits(key, block.column + i));
        values[i] = distribution_.center + distribution_.radius * 0x1p-31F * static_cast<float>(bits);
      }
      narrow(dtype(), values, out + row * block.columns * size_of(dtype()));
    }
  }

 private:
  Uniform distribution_;
};

class SlicedTensor final : public TensorSource {
 public:
  SlicedTensor(Tensor whole, std::vector<int64_t> dims, int64_t first)
      : TensorSource(whole->dtype(), std::move(dims)), whole_(std::move(whole)), first_(first) {}

  void read(const Block& block, std::byte* out) const override {
    Block moved = block;
    (shape().size() == 1 ? moved.column : moved.row) += first_;
    whole_->read(moved, out);
  }

 private:
  Tensor whole_;
  int64_t first_;
};

class TransposedTensor final : public TensorSource {
 public:
  explicit TransposedTensor(Tensor matrix)
      : TensorSource(matrix->dtype(), {matrix->columns(), matrix->rows()}), matrix_(std::move(matrix)) {}

  void read(const Block& block, std::byte* out) const override {
    std::vector<std::byte> stored(block.rows * block.columns * size_of(dtype()));
    matrix_->read({.row = block.column, .rows = block.columns, .column = block.row, .columns = block.rows},
                  stored.data());
    (size_of(dtype()) == 2 ? transpose<2> : transpose<4>)(stored.data(), block, out);
  }

 private:
  template <int64_t kSize>
  static void transpose(const std::byte* in, const Block& block, std::byte* out) {
    constexpr int64_t kStrip = 8;  // Few enough input rows to stay in the first-level cache.
    for (int64_t strip = 0; strip < block.columns; strip += kStrip) {
      const int64_t end = std::min(strip + kStrip, block.columns);
      for (int64_t row = 0; row < block.rows; ++row) {
        for (int64_t column = strip; column < end; ++column) {
          std::memcpy(out + (row * block.columns + column) * kSize, in + (column * block.rows + row) * kSize,
                      kSize);
        }
      }
    }
  }

  Tensor matrix_;
};

}  // namespace

int64_t TensorSource::rows() const {
  int64_t count = 1;
  for (size_t i = 0; i + 1 < shape_.size(); ++i) count *= shape_[i];
  return count;
}

std::vector<float> TensorSource::read_floats() const {
  std::vector<std::byte> stored(bytes());
  read({.rows = rows(), .columns = columns()}, stored.data());
  std::vector<float> values(rows() * columns());
  widen(dtype_, stored.data(), values);
  return values;
}

Tensor tensor_of(DType dtype, std::vector<int64_t> shape, std::span<const float> values) {
  return std::make_shared<MemoryTensor>(dtype, std::move(shape), values);
}

Tensor random_tensor(DType dtype, std::vector<int64_t> shape, Uniform distribution) {
  return std::make_shared<RandomTensor>(dtype, std::move(shape), distribution);
}

Tensor sliced(Tensor whole, int64_t first, int64_t count) {
  std::vector<int64_t> shape = whole->shape();
  if (shape.empty() || shape.size() > 2 || first < 0 || count < 0 || first + count > shape[0]) {
    fail("cannot take {} entries from entry {} of a tensor of rank {}", count, first, shape.size());
  }
  shape[0] = count;
  return std::make_shared<SlicedTensor>(std::move(whole), std::move(shape), first);
}

Tensor transposed(Tensor matrix) {
  if (matrix->shape().size() != 2) fail("cannot transpose a tensor of rank {}", matrix->shape().size());
  return std::make_shared<TransposedTensor>(std::move(matrix));
}

}  // namespace assay
