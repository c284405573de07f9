#include <algorithm>
#include <limits>

#include "base/error.hpp"
#include "measure/conformance/cases.hpp"

namespace assay::conformance {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

using BuildRow = std::function<Value(Script&, int64_t width)>;

// An output for each width, around the multiples of every vector size.
Case at_awkward_widths(std::string name, BuildRow build) {
  return {std::move(name), [build = std::move(build)](Script& s) {
            for (const int64_t width : {1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 577}) {
              s.graph.mark_output(build(s, width));
            }
            s.run_awkward_rows();
          }};
}

// One op on each of `magnitudes`, with both signs, in every lane of a vector.
Case on_values(std::string name, Op op, std::vector<float> magnitudes) {
  return {std::move(name), [op = std::move(op), magnitudes = std::move(magnitudes)](Script& s) {
            constexpr int64_t kWidth = 19;
            const Value x = s.rows(kWidth);
            s.graph.mark_output(s.graph.append(op, {x}));
            std::vector<float>& elements = s.run({.tokens = 2 * std::ssize(magnitudes)}).floats[x];
            for (size_t i = 0; i < elements.size(); ++i) {
              const size_t row = i / kWidth;
              elements[i] =
                  (row % 2 == 0 ? 1.0F : -1.0F) * magnitudes[(row / 2 + i % kWidth) % magnitudes.size()];
            }
          }};
}

void gather_from_other_ranks(Script& s) {
  const Value ids = s.integers(Shape(Symbol::tokens), 5);
  s.graph.mark_output(s.graph.gather(s.parameter(DType::f16, {5}), ids));
  s.graph.mark_output(s.graph.gather(s.parameter(DType::bf16, {5, 3, 11}), ids));
  s.graph.mark_output(s.graph.gather(s.floats({5, 2, 9}), ids));
  s.run_awkward_rows();
}

// Chooses rows of a batch, and of its positions and ids, as select_rows does.
void gather_rows_and_integers(Script& s) {
  const Value chosen = s.integers(Shape(Symbol::outputs), 9);
  const Value x = s.rows(37);
  s.graph.mark_output(s.graph.gather(s.graph.add(x, x), chosen));
  const Value ids = s.graph.gather(s.integers(Shape(Symbol::tokens), 50), chosen);
  s.graph.mark_output(s.graph.gather(s.parameter(DType::f32, {50, 21}), ids));
  const Value positions = s.graph.gather(s.integers({50}, 100000), ids);
  s.graph.mark_output(s.rope_table(positions, 3));
  for (const int64_t outputs : {1, 0, 9, 30}) s.run({.tokens = 9, .outputs = outputs});
}

void add_gather_cases(std::vector<Case>& cases) {
  for (const DType dtype : kFloatTypes) {
    cases.push_back(
        at_awkward_widths(fmt::format("gather/{}", name_of(dtype)), [=](Script& s, int64_t width) {
          const Value ids = s.integers(Shape(Symbol::tokens), 67);
          return s.graph.gather(s.parameter(dtype, {67, width}), ids);
        }));
  }
  cases.push_back({"gather/other_ranks", gather_from_other_ranks});
  cases.push_back({"gather/rows_and_integers", gather_rows_and_integers});
}

void add_elementwise_cases(std::vector<Case>& cases) {
  for (const Op& op : {Op{op::Add{}}, Op{op::Multiply{}}}) {
    cases.push_back(at_awkward_widths(fmt::format("{}/rows", name_of(op)), [=](Script& s, int64_t width) {
      return s.graph.append(op, {s.rows(width), s.rows(width)});
    }));
    cases.push_back(at_awkward_widths(fmt::format("{}/one_row", name_of(op)), [=](Script& s, int64_t width) {
      return s.graph.append(op, {s.rows(width), s.parameter(kFloatTypes[width % 3], {width})});
    }));
  }
  for (const NamedActivation& activation : kActivations) {
    const op::Activate op{activation.kind};
    cases.push_back(at_awkward_widths(
        fmt::format("activate/{}", activation.name),
        [=](Script& s, int64_t width) { return s.graph.append(op, {s.rows(width, {.radius = 8})}); }));
    // Around the points where exp underflows or overflows, and where x^2 and x^3 overflow.
    cases.push_back(on_values(fmt::format("activate/{}/extremes", activation.name), op,
                              {0,     1e-30F, 1e-8F, 1,   5.5F, 10.5F, 13,    17,    44,      86.9F, 87.5F,
                               88.5F, 89,     104,   200, 1e5F, 1e13F, 2e19F, 1e30F, 1.7e38F, kNan}));
  }
  for (const DType to : {DType::f16, DType::bf16}) {
    cases.push_back(at_awkward_widths(fmt::format("round/{}", name_of(to)), [=](Script& s, int64_t width) {
      return s.graph.round(s.rows(width), to);
    }));
    // Ties and their neighbours in both types, f16's subnormals, and each type's overflow.
    cases.push_back(on_values(fmt::format("round/{}/edges", name_of(to)), op::Round{to},
                              {0, 0x1.002p0F, 0x1.006p0F, 0x1.002002p0F, 0x1.01p0F, 0x1.03p0F, 0x1.010002p0F,
                               0x1p-25F, 0x1.8p-25F, 0x1.8p-24F, 0x1.ffcp-15F, 65504, 65519, 65520, 1e5F,
                               0x1.fefffep127F, 0x1.ffp127F, kInfinity, kNan}));
  }
}

// A row of zeros, and a row with a NaN that must spoil no other.
void norms_of_odd_rows(Script& s) {
  constexpr int64_t kWidth = 21;
  const Value x = s.rows(kWidth);
  s.graph.mark_output(s.rms_norm(x, kWidth));
  s.graph.mark_output(s.layer_norm(x));
  std::vector<float>& elements = s.run({.tokens = 5}).floats[x];
  std::fill_n(&elements[kWidth], kWidth, 0.0F);
  elements[3 * kWidth] = kNan;
}

void add_norm_cases(std::vector<Case>& cases) {
  // At the small size eps matters, and at the large one the squares pass f16's range.
  for (const float radius : {1e-3F, 1.0F, 1e5F}) {
    cases.push_back(at_awkward_widths(fmt::format("rms_norm/size_{}", radius), [=](Script& s, int64_t width) {
      return s.rms_norm(s.rows(width, {.radius = radius}), width, kFloatTypes[width % 3]);
    }));
  }
  cases.push_back(at_awkward_widths(
      "rms_norm/heads", [](Script& s, int64_t width) { return s.rms_norm(s.rows(3 * width), width); }));
  const auto add_layer_norm = [&](std::string name, Range range) {
    cases.push_back(at_awkward_widths(std::move(name), [=](Script& s, int64_t width) {
      return s.layer_norm(s.rows(width, range), kFloatTypes[width % 3]);
    }));
  };
  add_layer_norm("layer_norm/size_0.001", {.radius = 1e-3F});
  add_layer_norm("layer_norm/size_1", {});
  add_layer_norm("layer_norm/large_mean", {.center = 300});
  cases.push_back({"norms/zeros_and_nan", norms_of_odd_rows});
}

void rope_tables(Script& s) {
  for (const int pairs : {1, 3, 8, 17, 64}) {
    s.graph.mark_output(s.rope_table(s.integers(Shape(Symbol::tokens), 40), pairs));
    s.graph.mark_output(s.rope_table(s.integers(Shape(Symbol::tokens), 1 << 22), pairs, 1.2F));
  }
  s.run_awkward_rows();
}

void add_rope_cases(std::vector<Case>& cases) {
  cases.push_back({"rope_table", rope_tables});
  // The pairs that turn, and their distance, are the head size divided by these.
  const auto add_layout = [&](std::string name, int pairs_divisor, int distance_divisor) {
    cases.push_back({std::move(name), [=](Script& s) {
                       const Value positions = s.integers(Shape(Symbol::tokens), 5000);
                       for (const int head_dim : {2, 6, 14, 16, 18, 32, 34, 64, 80, 128, 256}) {
                         if (head_dim < pairs_divisor) continue;
                         const Value table = s.rope_table(positions, head_dim / pairs_divisor);
                         const Value x = s.rows(head_dim * (1 + head_dim % 3));
                         s.graph.mark_output(s.graph.rope(x, table, {head_dim, head_dim / distance_divisor}));
                       }
                       s.run_awkward_rows();
                     }});
  };
  add_layout("rope/whole_head", 2, 2);
  add_layout("rope/partial_block", 8, 8);
  add_layout("rope/partial_proportional", 8, 2);
}

// Models pass rows first and parameters after, but the ops take either in any place.
void operands_of_any_kind(Script& s) {
  Graph& g = s.graph;
  const Value matrix = s.parameter(DType::bf16, {5, 18});
  const Value given = s.floats({18});
  const Value computed = g.multiply(given, given);
  const Value x = s.floats(Shape(Symbol::tokens, {2, 18}));
  g.mark_output(g.add(matrix, s.parameter(DType::f16, {5, 18})));
  g.mark_output(g.multiply(matrix, computed));
  g.mark_output(g.activate(matrix, Activation::silu));
  g.mark_output(g.round(matrix, DType::f16));
  g.mark_output(g.rms_norm(matrix, given, 1e-6F));
  g.mark_output(g.rope(matrix, s.parameter(DType::f16, {5, 6}), {.head_dim = 6, .pair_distance = 3}));
  g.mark_output(g.add(x, given));
  g.mark_output(g.layer_norm(x, computed, given, 1e-6F));
  s.run_awkward_rows();
}

}  // namespace

void add_row_cases(std::vector<Case>& cases) {
  add_gather_cases(cases);
  add_elementwise_cases(cases);
  add_norm_cases(cases);
  add_rope_cases(cases);
  cases.push_back({"operands_of_any_kind", operands_of_any_kind});
}

}  // namespace assay::conformance
