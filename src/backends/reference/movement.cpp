// The ops that choose and move elements, and round nothing.

#include <numeric>

#include "backends/reference/call.hpp"
#include "base/error.hpp"

namespace assay::reference {

void compute(const op::Gather& /*op*/, const Call& call) {
  const Operand table = call[0];
  const Operand ids = call[1];
  const Shape& shape = table.type.shape;
  const int64_t entries = shape.symbol ? call.state.extents[*shape.symbol] : shape.sizes[0];
  for (int64_t r = 0; r < ids.rows * ids.columns; ++r) {
    const int64_t id = ids.array.integer(r);
    if (id < 0 || id >= entries) fail("gather: id {} is out of range: the table has {} rows", id, entries);
    const int64_t width = table.rows * table.columns / entries;
    if (table.type.dtype == DType::i32) {
      std::copy(table.array.at(id * width), table.array.at((id + 1) * width), call.result().at(r * width));
    } else {
      narrow(DType::f32, table.array.floats(id * width, width), call.result().at(r * width));
    }
  }
}

void compute(const op::FetchRows& op, const Call& call) {
  for (int64_t r = 0; r < call.rows(); ++r) {
    const int64_t id = call[0].array.integer(r);
    if (id < 0 || id >= op.matrix->rows())
      fail("fetch_rows: id {} is out of range: the table has {} rows", id, op.matrix->rows());
    Array stored(op.matrix->dtype(), call.columns());
    op.matrix->read({.row = id, .rows = 1, .columns = call.columns()}, stored.at(0));
    narrow(DType::f32, stored.floats(0, call.columns()), call.result().at(r * call.columns()));
  }
}

void compute(const op::TopK& op, const Call& call) {
  for (int64_t r = 0; r < call.rows(); ++r) {
    const Row x = call[0].row(r);
    std::vector<int32_t> columns(x.size());
    std::iota(columns.begin(), columns.end(), 0);
    std::ranges::partial_sort(columns, columns.begin() + op.k, [&](int32_t a, int32_t b) {
      if (std::isnan(x[a]) != std::isnan(x[b])) return std::isnan(x[a]);
      return x[a] > x[b] || (!(x[a] < x[b]) && a < b);
    });
    std::copy_n(columns.begin(), op.k, call.result().as<int32_t>().begin() + r * op.k);
  }
}

void compute(const op::Pick& /*op*/, const Call& call) {
  for (int64_t r = 0; r < call.rows(); ++r) {
    const Row x = call[0].row(r % call[0].rows);
    for (int64_t i = 0; i < call.columns(); ++i) {
      const int64_t column = call[1].array.integer(r * call.columns() + i);
      if (column < 0 || column >= std::ssize(x))
        fail("pick: column {} is out of range: a row has {} columns", column, x.size());
      call.store(r, i, x[column]);
    }
  }
}

void compute(const op::Transpose& /*op*/, const Call& call) {
  for (int64_t i = 0; i < call.columns(); ++i) {
    const Row x = call[0].row(i);
    for (int64_t r = 0; r < call.rows(); ++r) call.store(r, i, x[r]);
  }
}

void compute(const op::Concat& /*op*/, const Call& call) {
  for (int64_t r = 0; r < call.rows(); ++r) {
    int64_t column = 0;
    for (const float x : call[0].row(r)) call.store(r, column++, x);
    for (const float x : call[1].row(r)) call.store(r, column++, x);
  }
}

void compute(const op::Slice& op, const Call& call) {
  for (int64_t r = 0; r < call.rows(); ++r) {
    const Row x = call[0].row(r);
    for (int64_t i = 0; i < op.count; ++i) call.store(r, i, x[op.first + i]);
  }
}

void compute(const op::Reorder& op, const Call& call) {
  for (int64_t r = 0; r < call.rows(); ++r) {
    const Row x = call[0].row(r);
    for (int64_t i = 0; i < call.columns(); ++i) call.store(r, i, x[op.columns[i]]);
  }
}

}  // namespace assay::reference
