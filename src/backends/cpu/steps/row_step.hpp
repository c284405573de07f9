#pragma once

#include "backends/cpu/step.hpp"

namespace assay::cpu {

// Columns of one row of a node's result.
struct RowPiece {
  int64_t row;
  int64_t column;
  int64_t count;
  float* out;  // At the first of them.
  float* scratch;
  bool bypasses_cache;
};

// How to share a node's result between threads.
struct RowWork {
  // A multiple of every block that an op works in.
  static constexpr int64_t kPieceColumns = 4096;

  int64_t cost = 1;     // Of an element, where copying one costs 1.
  bool splits = false;  // A long row may be cut into pieces.
  Needs needs;
};

// Runs `body(frame, piece)` over a node's result.
template <typename Body>
class RowStep final : public Step {
 public:
  RowStep(const Graph& graph, Value node, RowWork work, Body body)
      : name_(name_of(graph[node].op)),
        node_(node),
        rows_(graph.shape(node)),
        columns_(graph.shape(node).columns()),
        piece_columns_(work.splits ? std::min(columns_, RowWork::kPieceColumns) : columns_),
        pieces_(divide_up(columns_, piece_columns_)),
        work_(std::move(work)),
        body_(std::move(body)) {}

  std::string kernel() const override { return std::string(name_); }
  Needs needs(const Setting& /*setting*/) const override { return work_.needs; }

  void run(const Frame& frame) const override {
    const bool bypasses_cache = frame.outgrows_caches(rows_(frame.extents) * columns_);
    frame.for_each(rows_(frame.extents) * pieces_, piece_columns_ * work_.cost,
                   [&](int64_t item, int thread) {
                     const int64_t row = pieces_ == 1 ? item : item / pieces_;
                     const int64_t column = (item - row * pieces_) * piece_columns_;
                     body_(frame, RowPiece{row, column, std::min(piece_columns_, columns_ - column),
                                           frame.floats(node_) + row * columns_ + column,
                                           frame.scratch(thread), bypasses_cache});
                   });
  }

 private:
  std::string_view name_;
  Value node_;
  RowCount rows_;
  int64_t columns_;
  int64_t piece_columns_;
  int64_t pieces_;  // In a row.
  RowWork work_;
  Body body_;
};

// An input whose rows go with those of the result. A single row serves them all.
class InputRows {
 public:
  InputRows(const Graph& graph, Value input)
      : input_(input),
        columns_(graph.shape(input).columns()),
        stride_(graph.shape(input).rank() == 1 ? 0 : columns_) {}

  int64_t columns() const { return columns_; }
  const float* row(const Frame& frame, int64_t index) const { return frame.floats(input_) + index * stride_; }
  const float* at(const Frame& frame, const RowPiece& piece) const {
    return row(frame, piece.row) + piece.column;
  }

 private:
  Value input_;
  int64_t columns_;
  int64_t stride_;
};

// What the makers of these steps share.
class RowStepMaker {
 public:
  RowStepMaker(Value node, const Setting& setting) : node_(node), setting_(setting) {}

 protected:
  Value node() const { return node_; }
  const Setting& setting() const { return setting_; }
  const Graph& graph() const { return setting_.graph; }
  Value input(size_t index) const { return graph()[node_].inputs[index]; }
  InputRows rows_of(size_t index) const { return {graph(), input(index)}; }

  template <typename Body>
  std::unique_ptr<Step> by_row(RowWork work, Body body) const {
    return std::make_unique<RowStep<Body>>(graph(), node_, std::move(work), std::move(body));
  }

 private:
  Value node_;
  const Setting& setting_;
};

}  // namespace assay::cpu
