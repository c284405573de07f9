#include "backends/reference/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/error.hpp"

namespace assay::reference {
namespace {

using Row = std::vector<float>;
using Part = KvCache::Part;

// One input of a node, as a matrix whose columns are its last dimension.
struct Operand {
  const Array& array;
  const TensorType& type;
  int64_t rows;
  int64_t columns;

  Row row(int64_t index) const { return array.floats(index * columns, columns); }
};

// One node in one run.
struct Call {
  State& state;
  Value value;

  const Node& node() const { return state.graph[value]; }
  Operand operator[](size_t i) const {
    const Value input = node().inputs[i];
    const TensorType& type = state.graph[input].type;
    return {state.arrays[input.id], type, type.shape.rows(state.extents), type.shape.columns()};
  }

  int64_t rows() const { return node().type.shape.rows(state.extents); }
  int64_t columns() const { return node().type.shape.columns(); }
  Array& result() const { return state.arrays[value.id]; }
  void store(int64_t row, int64_t column, double exact) const {
    result().as<float>()[row * columns() + column] = static_cast<float>(exact);
  }
};

double dot(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += double{a[i]} * b[i];
  return sum;
}

double activate(Activation kind, double x) {
  using namespace std::numbers;
  if (kind == Activation::relu) return x < 0 ? 0 : x;
  if (kind == Activation::silu) return x / (1 + std::exp(-x));
  if (kind == Activation::gelu_erf) return x / 2 * std::erfc(-x / sqrt2);
  // (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which does not cancel.
  return x / (1 + std::exp(-2 * sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)));
}

template <typename Function>
void map_elements(const Call& call, Function function) {
  for (int64_t r = 0; r < call.rows(); ++r) {
    const Row x = call[0].row(r);
    for (int64_t i = 0; i < call.columns(); ++i) call.store(r, i, function(x[i]));
  }
}

template <typename Function>
void zip_elements(const Call& call, Function function) {
  for (int64_t r = 0; r < call.rows(); ++r) {
    const Row a = call[0].row(r);
    const Row b = call[1].row(r % call[1].rows);
    for (int64_t i = 0; i < call.columns(); ++i) call.store(r, i, function(a[i], b[i]));
  }
}

// Leaves are given.
void compute(const op::Input& /*op*/, const Call& /*call*/) {}
void compute(const op::Parameter& /*op*/, const Call& /*call*/) {}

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

void compute(const op::Matmul& /*op*/, const Call& call) {
  for (int64_t i = 0; i < call.columns(); ++i) {
    const Row weights = call[1].row(i);
    for (int64_t r = 0; r < call.rows(); ++r) call.store(r, i, dot(call[0].row(r), weights));
  }
}

void compute(const op::Add& /*op*/, const Call& call) {
  zip_elements(call, [](double a, double b) { return a + b; });
}

void compute(const op::Multiply& /*op*/, const Call& call) {
  zip_elements(call, [](double a, double b) { return a * b; });
}

void compute(const op::Activate& op, const Call& call) {
  map_elements(call, [&](float x) { return activate(op.kind, x); });
}

void compute(const op::Round& op, const Call& call) {
  map_elements(call, [&](float x) { return round_to(op.to, x); });
}

void compute(const op::RmsNorm& op, const Call& call) {
  const Row gain = call[1].row(0);
  const int64_t width = std::ssize(gain);
  for (int64_t r = 0; r < call.rows(); ++r) {
    const Row row = call[0].row(r);
    for (int64_t first = 0; first < call.columns(); first += width) {
      const std::span<const float> x = std::span(row).subspan(first, width);
      const double deviation = std::sqrt(dot(x, x) / static_cast<double>(width) + op.eps);
      for (int64_t i = 0; i < width; ++i) call.store(r, first + i, x[i] / deviation * gain[i]);
    }
  }
}

void compute(const op::LayerNorm& op, const Call& call) {
  const Row gain = call[1].row(0);
  const Row bias = call[2].row(0);
  const auto width = static_cast<double>(call.columns());
  for (int64_t r = 0; r < call.rows(); ++r) {
    const Row x = call[0].row(r);
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / width;
    double squares = 0;
    for (const float element : x) squares += (element - mean) * (element - mean);
    const double deviation = std::sqrt(squares / width + op.eps);
    for (int64_t i = 0; i < call.columns(); ++i) {
      call.store(r, i, (x[i] - mean) / deviation * gain[i] + bias[i]);
    }
  }
}

void compute(const op::RopeTable& op, const Call& call) {
  const int64_t pairs = std::ssize(op.frequencies);
  for (int64_t r = 0; r < call.rows(); ++r) {
    for (int64_t i = 0; i < pairs; ++i) {
      const float angle = static_cast<float>(call[0].array.integer(r)) * op.frequencies[i];
      call.store(r, i, op.magnitude * std::cos(double{angle}));
      call.store(r, pairs + i, op.magnitude * std::sin(double{angle}));
    }
  }
}

void compute(const op::Rope& op, const Call& call) {
  map_elements(call, [](float x) { return x; });
  const int64_t pairs = call[1].columns / 2;
  for (int64_t r = 0; r < call.rows(); ++r) {
    const Row x = call[0].row(r);
    const Row table = call[1].row(r);
    for (int64_t head = 0; head < call.columns(); head += op.head_dim) {
      for (int64_t i = 0; i < pairs; ++i) {
        const int64_t a = head + i;
        const int64_t b = a + op.pair_distance;
        const double cos = table[i];
        const double sin = table[pairs + i];
        call.store(r, a, x[a] * cos - x[b] * sin);
        call.store(r, b, x[b] * cos + x[a] * sin);
      }
    }
  }
}

// Where the sequence of row `r` keeps `position`.
KvCache::Slot find_slot(const Call& call, const KvCache& cache, int64_t r, int64_t position) {
  const Operand table = call[4];
  const int64_t sequence = call[3].array.integer(r);
  if (sequence < 0 || sequence >= table.rows) {
    fail("sequence {} is out of range: the page table has {} rows", sequence, table.rows);
  }
  if (const int64_t room = table.columns * cache.page_tokens(); position < 0 || position >= room) {
    fail("position {} is out of range: the page table holds {} positions", position, room);
  }
  const int32_t page = table.array.integer(sequence * table.columns + position / cache.page_tokens());
  require_page(call.state.capacity, cache.layer().group, page);
  return {page, static_cast<int>(position % cache.page_tokens())};
}

void compute(const op::KvWrite& /*op*/, const Call& call) {
  KvCache& cache = call.state.caches.at(call.value);
  for (int64_t r = 0; r < call[0].rows; ++r) {
    const KvCache::Slot slot = find_slot(call, cache, r, call[2].array.integer(r));
    cache.write(slot, Part::key, call[0].row(r));
    cache.write(slot, Part::value, call[1].row(r));
  }
}

std::vector<double> softmax(std::vector<double> scores) {
  const double highest = std::ranges::max(scores);
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - highest);
  for (double& score : scores) score /= sum;
  return scores;
}

// The slots that row `r` attends to, from its own backwards.
std::vector<KvCache::Slot> visible_slots(const Call& call, const KvCache& cache, int64_t r, int window) {
  const int64_t position = call[2].array.integer(r);
  std::vector<KvCache::Slot> slots = {find_slot(call, cache, r, position)};
  for (int64_t back = 1; back <= position && (window == 0 || back < window); ++back) {
    slots.push_back(find_slot(call, cache, r, position - back));
  }
  return slots;
}

void compute(const op::PagedAttention& op, const Call& call) {
  const KvCache& cache = call.state.caches.at(call.node().inputs[1]);
  const int64_t head_dim = cache.layer().head_dim;
  const int64_t query_heads = call.columns() / head_dim;
  for (int64_t r = 0; r < call.rows(); ++r) {
    const Row queries = call[0].row(r);
    const std::vector<KvCache::Slot> slots = visible_slots(call, cache, r, op.window);
    for (int64_t head = 0; head < query_heads; ++head) {
      const int64_t kv_head = head / (query_heads / cache.layer().heads);
      const std::span<const float> query = std::span(queries).subspan(head * head_dim, head_dim);

      std::vector<double> scores(slots.size());
      for (size_t j = 0; j < slots.size(); ++j) {
        scores[j] = op.scale * dot(query, cache.read(slots[j], Part::key, kv_head));
      }
      const std::vector<double> weights = softmax(std::move(scores));

      std::vector<double> sums(head_dim);
      for (size_t j = 0; j < slots.size(); ++j) {
        const Row value = cache.read(slots[j], Part::value, kv_head);
        for (int64_t i = 0; i < head_dim; ++i) sums[i] += weights[j] * value[i];
      }
      for (int64_t i = 0; i < head_dim; ++i) call.store(r, head * head_dim + i, sums[i]);
    }
  }
}

}  // namespace

void evaluate(State& state, Value value) {
  const Node& node = state.graph[value];
  if (!node.is<op::KvWrite>()) {
    state.arrays[value.id] = Array(node.type.dtype, node.type.shape.elements(state.extents));
  }
  std::visit([&](const auto& op) { compute(op, Call{state, value}); }, node.op);
}

}  // namespace assay::reference
