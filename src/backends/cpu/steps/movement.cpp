// The ops that choose and move elements.

#include <cstring>

#include "backends/cpu/steps/best_columns.hpp"
#include "backends/cpu/steps/row_step.hpp"
#include "base/error.hpp"

namespace assay::cpu {
namespace {

int64_t checked_id(std::string_view op, int64_t id, int64_t count) {
  if (id < 0 || id >= count) fail("{}: id {} is out of range for a table of {} rows", op, id, count);
  return id;
}

class TopKStep final : public Step {
 public:
  TopKStep(const Graph& graph, Value node)
      : node_(node),
        x_(graph, graph[node].inputs[0]),
        rows_(graph.shape(node)),
        best_(graph[node].as<op::TopK>().k, 0) {}

  std::string kernel() const override { return std::string(op::TopK::kName); }
  Needs needs(const Setting& setting) const override {
    return {.shared_scratch_bytes = best_.bytes(rows_(setting.most), setting.threads)};
  }

  void run(const Frame& frame) const override {
    constexpr int64_t kPieceColumns = 16384;
    const int64_t rows = rows_(frame.extents);
    const int64_t pieces = divide_up(x_.columns(), kPieceColumns);
    best_.clear(frame, rows);
    frame.for_each(rows * pieces, x_.columns(), [&](int64_t item, int thread) {
      const int64_t column = item % pieces * kPieceColumns;
      best_.offer(
          frame, thread, item / pieces, column,
          std::span(x_.row(frame, item / pieces) + column, std::min(kPieceColumns, x_.columns() - column)));
    });
    best_.finish(frame, rows, node_);
  }

 private:
  Value node_;
  InputRows x_;
  RowCount rows_;
  BestColumns best_;
};

class TransposeStep final : public Step {
 public:
  TransposeStep(const Graph& graph, Value node)
      : node_(node),
        x_(graph[node].inputs[0]),
        rows_(graph.shape(x_).sizes[0]),
        columns_(graph.shape(x_).columns()) {}

  std::string kernel() const override { return std::string(op::Transpose::kName); }

  // Tiles are whole cache lines on both sides, and stay in the first-level cache.
  void run(const Frame& frame) const override {
    constexpr int64_t kSide = 64;
    const int64_t across = divide_up(columns_, kSide);
    frame.for_each(divide_up(rows_, kSide) * across, kSide * kSide, [&](int64_t tile, int /*thread*/) {
      const int64_t row = tile / across * kSide;
      const int64_t column = tile % across * kSide;
      frame.target.rows.transpose({frame.floats(x_) + row * columns_ + column, columns_},
                                  std::min(kSide, rows_ - row), std::min(kSide, columns_ - column),
                                  frame.floats(node_) + column * rows_ + row, rows_);
    });
  }

 private:
  Value node_;
  Value x_;
  int64_t rows_;
  int64_t columns_;
};

class Maker : public RowStepMaker {
 public:
  using RowStepMaker::RowStepMaker;

  std::unique_ptr<Step> operator()(const op::Gather& /*op*/) const {
    const Value table = input(0);
    const Shape& shape = graph().shape(table);
    if (graph()[table].is<op::Parameter>() && shape.rank() == 2) return embedding();
    const auto id_at = [ids = input(1), symbol = shape.symbol, fixed = shape.symbol ? 0 : shape.sizes[0]](
                           const Frame& frame, int64_t index) {
      return checked_id(op::Gather::kName, frame.ints(ids)[index], symbol ? frame.extents[*symbol] : fixed);
    };
    // An entry of the table may be several rows of the result, and a fixed list of scalars is one row.
    const int64_t entry = shape.elements({1, 1, 1}) / (shape.symbol ? 1 : shape.sizes[0]);
    return by_row({}, [=](const Frame& frame, const RowPiece& piece) {
      const int64_t length = std::min(entry, piece.count);
      for (int64_t done = 0; done < piece.count; done += length) {
        const int64_t at = piece.row * piece.count + done;
        std::memcpy(piece.out + done, frame.floats(table) + id_at(frame, at / entry) * entry + at % entry,
                    length * sizeof(float));
      }
    });
  }

  std::unique_ptr<Step> operator()(const op::FetchRows& op) const {
    const RowWork work{.cost = 4,
                       .needs = {.thread_scratch_bytes = op.matrix->columns() * size_of(DType::f32)}};
    return by_row(work, [matrix = op.matrix, ids = input(0)](const Frame& frame, const RowPiece& piece) {
      const int64_t id = checked_id(op::FetchRows::kName, frame.ints(ids)[piece.row], matrix->rows());
      auto* const stored = reinterpret_cast<std::byte*>(piece.scratch);
      matrix->read({.row = id, .rows = 1, .columns = piece.count}, stored);
      widen(matrix->dtype(), stored, std::span(piece.out, piece.count));
    });
  }

  std::unique_ptr<Step> operator()(const op::Pick& /*op*/) const {
    return by_row({.cost = 4},
                  [x = rows_of(0), columns = input(1)](const Frame& frame, const RowPiece& piece) {
                    for (int64_t i = 0; i < piece.count; ++i) {
                      const int64_t column = frame.ints(columns)[piece.row * piece.count + i];
                      if (column < 0 || column >= x.columns())
                        fail("pick: column {} is out of range: a row has {} columns", column, x.columns());
                      piece.out[i] = x.row(frame, piece.row)[column];
                    }
                  });
  }

  std::unique_ptr<Step> operator()(const op::Concat& /*op*/) const {
    return by_row({}, [a = rows_of(0), b = rows_of(1)](const Frame& frame, const RowPiece& piece) {
      std::copy_n(b.at(frame, piece), b.columns(), std::copy_n(a.at(frame, piece), a.columns(), piece.out));
    });
  }

  std::unique_ptr<Step> operator()(const op::Slice& op) const {
    return by_row({.splits = true}, [op, x = rows_of(0)](const Frame& frame, const RowPiece& piece) {
      std::copy_n(x.at(frame, piece) + op.first, piece.count, piece.out);
    });
  }

  std::unique_ptr<Step> operator()(const op::Reorder& op) const {
    return by_row({.cost = 4}, [op, x = rows_of(0)](const Frame& frame, const RowPiece& piece) {
      std::ranges::transform(op.columns, piece.out,
                             [row = x.at(frame, piece)](int32_t column) { return row[column]; });
    });
  }

  std::unique_ptr<Step> operator()(const op::TopK& /*op*/) const {
    return std::make_unique<TopKStep>(graph(), node());
  }
  std::unique_ptr<Step> operator()(const op::Transpose& /*op*/) const {
    return std::make_unique<TransposeStep>(graph(), node());
  }

  std::unique_ptr<Step> operator()(const auto& op) const {
    fail("the cpu device has no kernel for {}", op.kName);
  }

 private:
  // It is read from its panels, so that a tied head needs no second copy.
  std::unique_ptr<Step> embedding() const {
    const Value table = input(0);
    const PackedWeight packing = setting().packing_of(table);
    const RowWork work{
        .cost = std::min<int64_t>(packing.panels.width, 4),
        .needs = {.thread_scratch_bytes = PackedWeight::kUnpackScratchBytes, .packed = {table}}};
    return by_row(work, [=, ids = input(1)](const Frame& frame, const RowPiece& piece) {
      const int64_t id = checked_id(op::Gather::kName, frame.ints(ids)[piece.row], packing.panels.rows);
      if (!packing.coded) return packing.unpack_row(frame.panels[table.id], id, piece.out);
      packing.decode_row(frame.target.decode, frame.panels[table.id], id, piece.scratch, piece.out);
    });
  }
};

}  // namespace

std::unique_ptr<Step> make_movement_step(Value node, const Setting& setting) {
  return std::visit(Maker(node, setting), setting.graph[node].op);
}

}  // namespace assay::cpu
