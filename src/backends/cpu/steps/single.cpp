// The ops that no fusion took.

#include <cstring>

#include "backends/cpu/steps/row_transforms.hpp"
#include "base/error.hpp"
#include "base/portable_math.hpp"

namespace assay::cpu {
namespace {

// Runs `body(frame, row, out)` for each row of a node's result.
template <typename Body>
class RowStep final : public Step {
 public:
  RowStep(const Graph& graph, Value node, int64_t cost, Body body, Needs needs)
      : name_(name_of(graph[node].op)),
        node_(node),
        rows_(graph.shape(node)),
        columns_(graph.shape(node).columns()),
        cost_(cost),
        body_(std::move(body)),
        needs_(std::move(needs)) {}

  std::string kernel() const override { return std::string(name_); }
  Needs needs(const Setting& /*setting*/) const override { return needs_; }

  void run(const Frame& frame) const override {
    frame.for_each(rows_(frame.extents), columns_ * cost_, [&](int64_t row, int /*thread*/) {
      body_(frame, row, frame.floats(node_) + row * columns_);
    });
  }

 private:
  std::string_view name_;
  Value node_;
  RowCount rows_;
  int64_t columns_;
  int64_t cost_;  // Of an element, where copying one costs 1.
  Body body_;
  Needs needs_;
};

class Maker {
 public:
  Maker(Value value, const Setting& setting)
      : setting_(setting),
        graph_(setting.graph),
        value_(value),
        inputs_(graph_[value].inputs),
        columns_(graph_.shape(value).columns()) {}

  std::unique_ptr<Step> operator()(const op::Gather& /*op*/) const {
    const Value table = inputs_[0];
    const Shape& shape = graph_.shape(table);
    const auto id_at = [ids = inputs_[1], symbol = shape.symbol, fixed = shape.symbol ? 0 : shape.sizes[0]](
                           const Frame& frame, int64_t index) {
      const int64_t id = frame.ints(ids)[index];
      const int64_t count = symbol ? frame.extents[*symbol] : fixed;
      if (id < 0 || id >= count) fail("gather: id {} is out of range for a table of {} rows", id, count);
      return id;
    };
    // An embedding is read from its panels, so that a tied head needs no second copy.
    if (graph_[table].is<op::Parameter>() && shape.rank() == 2) {
      return by_row(
          [=, packing = setting_.packing_of(table)](const Frame& frame, int64_t row, float* out) {
            packing.unpack_row(frame.panels[table.id], id_at(frame, row), out);
          },
          4, {.packed = {table}});
    }
    // An entry of the table may be several rows of the result, and a fixed list of scalars is one row.
    const int64_t entry = shape.elements({1, 1, 1}) / (shape.symbol ? 1 : shape.sizes[0]);
    return by_row([=, columns = columns_](const Frame& frame, int64_t row, float* out) {
      const int64_t piece = std::min(entry, columns);
      for (int64_t done = 0; done < columns; done += piece) {
        const int64_t at = row * columns + done;
        std::memcpy(out + done, frame.floats(table) + id_at(frame, at / entry) * entry + at % entry,
                    piece * sizeof(float));
      }
    });
  }

  std::unique_ptr<Step> operator()(const op::Add& /*op*/) const {
    return combining({}, &Combination::residual);
  }
  std::unique_ptr<Step> operator()(const op::Multiply& /*op*/) const {
    return combining({}, &Combination::multiplier);
  }
  std::unique_ptr<Step> operator()(const op::Activate& op) const { return combining(op.kind, nullptr); }

  std::unique_ptr<Step> operator()(const op::Round& op) const {
    return by_row([op, x = inputs_[0], columns = columns_](const Frame& frame, int64_t row, float* out) {
      frame.target.rows.round(op.to, frame.floats(x) + row * columns, columns, out);
    });
  }

  std::unique_ptr<Step> operator()(const op::RmsNorm& /*op*/) const { return normalizing(); }
  std::unique_ptr<Step> operator()(const op::LayerNorm& /*op*/) const { return normalizing(); }

  std::unique_ptr<Step> operator()(const op::RopeTable& op) const {
    return by_row(
        [op, positions = inputs_[0]](const Frame& frame, int64_t row, float* out) {
          const auto position = static_cast<float>(frame.ints(positions)[row]);
          const size_t pairs = op.frequencies.size();
          for (size_t i = 0; i < pairs; ++i) {
            const auto [sine, cosine] = portable::sincos(position * op.frequencies[i]);
            out[i] = static_cast<float>(cosine * op.magnitude);
            out[pairs + i] = static_cast<float>(sine * op.magnitude);
          }
        },
        32);
  }

  std::unique_ptr<Step> operator()(const op::Rope& op) const {
    const HeadReader reader(graph_, {.input = inputs_[0], .rope = value_}, op.head_dim);
    return by_row([reader](const Frame& frame, int64_t row, float* out) {
      for (int64_t head = 0; head < reader.heads(); ++head)
        reader.read(frame, row, head, out + head * reader.head_dim());
    });
  }

  std::unique_ptr<Step> operator()(const auto& op) const {
    fail("the cpu device has no kernel for {}", op.kName);
  }

 private:
  template <typename Body>
  std::unique_ptr<Step> by_row(Body body, int64_t cost = 1, Needs needs = {}) const {
    return std::make_unique<RowStep<Body>>(graph_, value_, cost, std::move(body), std::move(needs));
  }

  // `second` is the term that takes the op's second input.
  std::unique_ptr<Step> combining(std::optional<Activation> activation, Strided Combination::* second) const {
    const int64_t second_stride = graph_.shape(inputs_.back()) == graph_.shape(value_) ? columns_ : 0;
    return by_row([=, a = inputs_[0], b = inputs_.back(), columns = columns_](const Frame& frame, int64_t row,
                                                                              float* out) {
      Combination combination{.value = {frame.floats(a) + row * columns},
                              .activation = activation,
                              .out = out,
                              .rows = 1,
                              .columns = columns};
      if (second != nullptr) combination.*second = {frame.floats(b) + row * second_stride};
      frame.target.rows.combine(combination);
    });
  }

  std::unique_ptr<Step> normalizing() const {
    return by_row([norm = Norm(graph_, value_), x = inputs_[0], columns = columns_](const Frame& frame,
                                                                                    int64_t row, float* out) {
      for (int64_t at = 0; at < columns; at += norm.width())
        norm.apply(frame, frame.floats(x) + row * columns + at, out + at);
    });
  }

  const Setting& setting_;
  const Graph& graph_;
  Value value_;
  const std::vector<Value>& inputs_;
  int64_t columns_;
};

}  // namespace

std::unique_ptr<Step> make_step(const fused::Single& work, const Setting& setting) {
  return std::visit(Maker(work.node, setting), setting.graph[work.node].op);
}

}  // namespace assay::cpu
