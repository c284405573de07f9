#include "base/tensor_views.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/encoding.hpp"
#include "base/error.hpp"

namespace assay {
namespace {

class JoinedRows final : public TensorSource {
 public:
  JoinedRows(std::vector<int64_t> dims, std::vector<RowRun> runs)
      : TensorSource(runs.front().tensor->dtype(), std::move(dims)), runs_(std::move(runs)) {
    const TensorSource& model = *runs_.front().tensor;
    for (const auto& [tensor, first, count] : runs_) {
      if (!tensor->has_format_of(model))
        fail("cannot join a tensor of {} to one of {}", tensor->format_name(), model.format_name());
      if (tensor->columns() != columns() || first < 0 || count < 0 || count > tensor->rows() - first) {
        fail("cannot take {} rows of {} from row {} of a {} x {} tensor", count, columns(), first,
             tensor->rows(), tensor->columns());
      }
      ends_.push_back(count + (ends_.empty() ? 0 : ends_.back()));
    }
    if (ends_.back() != rows()) fail("a tensor of {} rows was given {}", rows(), ends_.back());
  }

  const Encoding* encoding() const override { return runs_.front().tensor->encoding(); }

  void read(const Block& block, std::byte* out) const override {
    for_parts(block.row, block.rows, [&](const TensorSource& tensor, int64_t first, int64_t count) {
      tensor.read({first, count, block.column, block.columns}, out);
      out += count * block.columns * size_of(dtype());
    });
  }

  void read_coded(int64_t first_row, int64_t total, CodedRows& out) const override {
    if (encoding() == nullptr) return TensorSource::read_coded(first_row, total, out);
    out.resize(*encoding(), total, columns());
    CodedRows part;
    int64_t done = 0;
    for_parts(first_row, total, [&](const TensorSource& tensor, int64_t first, int64_t count) {
      tensor.read_coded(first, count, count == total ? out : part);
      if (count < total) out.place(part, done);
      done += count;
    });
  }

 private:
  template <typename Visit>
  void for_parts(int64_t row, int64_t count, Visit visit) const {
    for (const int64_t end = row + count; row < end;) {
      const auto index = std::ranges::upper_bound(ends_, row) - ends_.begin();
      const RowRun& run = runs_[index];
      const int64_t taken = std::min(end, ends_[index]) - row;
      visit(*run.tensor, run.first + row - (ends_[index] - run.count), taken);
      row += taken;
    }
  }

  std::vector<RowRun> runs_;
  std::vector<int64_t> ends_;  // The row after each run.
};

class SlicedVector final : public TensorSource {
 public:
  SlicedVector(Tensor whole, int64_t first, int64_t count)
      : TensorSource(whole->dtype(), {count}), whole_(std::move(whole)), first_(first) {}

  void read(const Block& block, std::byte* out) const override {
    whole_->read({block.row, block.rows, first_ + block.column, block.columns}, out);
  }

 private:
  Tensor whole_;
  int64_t first_;
};

class TransposedTensor final : public TensorSource {
 public:
  explicit TransposedTensor(Tensor matrix)
      : TensorSource(matrix->dtype(), {matrix->columns(), matrix->rows()}), matrix_(std::move(matrix)) {}

  const Tensor& matrix() const { return matrix_; }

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

class ShiftedTensor final : public TensorSource {
 public:
  ShiftedTensor(Tensor tensor, float addend)
      : TensorSource(DType::f32, tensor->shape()), tensor_(std::move(tensor)), addend_(addend) {}

  void read(const Block& block, std::byte* out) const override {
    std::vector<float> values(block.rows * block.columns);
    tensor_->read(block, out);
    widen(tensor_->dtype(), out, values);
    for (float& value : values) value += addend_;
    narrow(DType::f32, values, out);
  }

 private:
  Tensor tensor_;
  float addend_;
};

}  // namespace

Tensor joined_rows(std::vector<int64_t> shape, std::vector<RowRun> runs) {
  if (runs.empty()) fail("cannot join no tensors");
  return std::make_shared<JoinedRows>(std::move(shape), std::move(runs));
}

Tensor stacked(const std::vector<Tensor>& parts) {
  if (parts.empty()) fail("cannot stack no tensors");
  std::vector<int64_t> shape = parts.front()->shape();
  std::vector<RowRun> runs;
  for (const Tensor& part : parts) {
    if (part->shape() != shape) fail("cannot stack tensors of different shapes");
    runs.push_back({part, 0, part->rows()});
  }
  shape.insert(shape.begin(), std::ssize(parts));
  return joined_rows(std::move(shape), std::move(runs));
}

Tensor sliced(Tensor whole, int64_t first, int64_t count) {
  std::vector<int64_t> shape = whole->shape();
  const size_t axis = shape.size() == 3 ? 1 : 0;
  if (shape.empty() || shape.size() > 3 || first < 0 || count < 0 || count > shape[axis] - first) {
    fail("cannot take {} entries from entry {} of a tensor of rank {}", count, first, shape.size());
  }
  if (shape.size() == 1) return std::make_shared<SlicedVector>(std::move(whole), first, count);
  std::vector<RowRun> runs;
  for (int64_t row = 0; row < whole->rows(); row += shape[axis]) runs.push_back({whole, row + first, count});
  shape[axis] = count;
  return joined_rows(std::move(shape), std::move(runs));
}

Tensor transposed(Tensor matrix) {
  if (matrix->shape().size() != 2) fail("cannot transpose a tensor of rank {}", matrix->shape().size());
  // Two transpositions cancel, so that a quantized matrix keeps its encoding.
  if (const auto* view = dynamic_cast<const TransposedTensor*>(matrix.get())) return view->matrix();
  return std::make_shared<TransposedTensor>(std::move(matrix));
}

Tensor shifted(Tensor tensor, float addend) {
  return std::make_shared<ShiftedTensor>(std::move(tensor), addend);
}

}  // namespace assay
