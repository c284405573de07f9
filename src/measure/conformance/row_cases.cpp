#include <algorithm>
#include <span>

#include "base/error.hpp"
#include "base/q8.hpp"
#include "measure/conformance/cases.hpp"

namespace assay::conformance {
namespace {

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

void add_elementwise_cases(std::vector<Case>& cases) {
  for (const Op& op : {Op{op::Add{}}, Op{op::Multiply{}}}) {
    cases.push_back(at_awkward_widths(fmt::format("{}/rows", name_of(op)), [=](Script& s, int64_t width) {
      return s.graph.append(op, {s.rows(width), s.rows(width)});
    }));
    cases.push_back(at_awkward_widths(fmt::format("{}/one_row", name_of(op)), [=](Script& s, int64_t width) {
      return s.graph.append(op, {s.rows(width), s.parameter(kFloatTypes[width % 3], {width})});
    }));
    cases.push_back(
        at_awkward_widths(fmt::format("{}/one_value", name_of(op)), [=](Script& s, int64_t width) {
          return s.graph.append(
              op, {s.rows(width), width % 2 == 0 ? s.floats({1}) : s.parameter(kFloatTypes[width % 3], {1})});
        }));
  }
  cases.push_back(at_awkward_widths(
      "scale", [](Script& s, int64_t width) { return s.graph.scale(s.rows(width), -53.066F); }));
  for (const float cap : {0.7F, 30.0F}) {
    cases.push_back(at_awkward_widths(fmt::format("soft_cap/{}", cap), [=](Script& s, int64_t width) {
      return s.graph.soft_cap(s.rows(width, {.radius = 4 * cap}), cap);
    }));
  }
  // Around the points where tanh reaches 1, and where exp(2z) overflows.
  cases.push_back(
      on_values("soft_cap/extremes", op::SoftCap{30},
                {0, 1e-30F, 1e-4F, 1, 18, 250, 280, 1300, 1340, 2700, 1e30F, 3e38F, kInfinity, kNan}));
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

// Each row has one odd block between two plain ones, which it must not touch.
void odd_q8_blocks(Script& s) {
  constexpr int64_t kWidth = 2 * kQ8Block + 5;
  constexpr std::array kFactors = {0.0F, 1e-42F, kQ8Negligible, 2 * kQ8Negligible, 3000.0F, 3e38F};
  const Value x = s.rows(kWidth);
  s.graph.mark_output(s.graph.round(x, DType::q8));
  const std::span<float> elements = s.run({.tokens = kFactors.size() + kPoisons.size() + 1}).floats[x];
  size_t row = 0;
  const auto next_block = [&] { return elements.subspan(row++ * kWidth + kQ8Block, kQ8Block); };
  for (const float factor : kFactors) {
    for (float& element : next_block()) element *= factor;
  }
  for (const float poison : kPoisons) next_block()[11] = poison;
  std::ranges::fill(next_block(), kQ8Negligible);
}

void add_q8_cases(std::vector<Case>& cases) {
  cases.push_back(at_awkward_widths(
      "round/q8", [](Script& s, int64_t width) { return s.graph.round(s.rows(width), DType::q8); }));
  cases.push_back(
      on_values("round/q8/ties", op::Round{DType::q8}, {127, 0.5F, 1.5F, 2.5F, 0x1.000002p-1F, 126.5F, 0}));
  cases.push_back({"round/q8/odd_blocks", odd_q8_blocks});
}

// Rows that are masked in part, but for one place, and whole. Then a row with a NaN that must spoil no other.
void softmax_of_odd_rows(Script& s) {
  constexpr int64_t kWidth = 37;
  const Value x = s.rows(kWidth, {.center = -200});
  s.graph.mark_output(s.graph.softmax(x));
  std::vector<float>& elements = s.run({.tokens = 6}).floats[x];
  for (int64_t i = 0; i < kWidth; i += 2) elements[i] = -kInfinity;
  std::fill_n(&elements[kWidth], kWidth - 1, -kInfinity);
  std::fill_n(&elements[2 * kWidth], kWidth, -kInfinity);
  std::fill_n(&elements[3 * kWidth], 20, -3e38F);
  elements[4 * kWidth + 17] = kNan;
}

void add_reduction_cases(std::vector<Case>& cases) {
  // At the large size most weights underflow, and exp overflows unless the maximum is taken off.
  for (const float radius : {3.0F, 300.0F}) {
    cases.push_back(at_awkward_widths(fmt::format("softmax/size_{}", radius), [=](Script& s, int64_t width) {
      return s.graph.softmax(s.rows(width, {.radius = radius}));
    }));
  }
  cases.push_back({"softmax/odd_rows", softmax_of_odd_rows});
  cases.push_back(at_awkward_widths(
      "row_sum", [](Script& s, int64_t width) { return s.graph.row_sum(s.rows(width, {.center = 0.5F})); }));
}

// A lone row, which only its columns can share between threads.
void one_long_row(Script& s) {
  constexpr int64_t kWidth = 70001;
  Graph& g = s.graph;
  const Value x = s.rows(kWidth, {.center = 1, .radius = 3});
  const Value y = s.rows(kWidth);
  const Value row = s.parameter(DType::bf16, {kWidth});
  const Value one = s.floats({1});
  for (const Value result :
       {g.add(x, y), g.multiply(x, row), g.add(x, one), g.multiply(row, one), g.scale(x, 0.3F),
        g.soft_cap(x, 2), g.activate(x, Activation::gelu_tanh), g.round(x, DType::bf16),
        g.round(x, DType::q8), g.softmax(x), g.row_sum(x), g.concat(x, y), g.slice(x, 5, 66000)}) {
    g.mark_output(result);
  }
  s.run({.tokens = 1});
  s.run({.tokens = 2});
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
  for (const Value any : {matrix, given, x}) {
    for (const Value result :
         {g.scale(any, 3), g.soft_cap(any, 0.5F), g.round(any, DType::q8), g.softmax(any), g.row_sum(any)}) {
      g.mark_output(result);
    }
  }
  g.mark_output(g.multiply(x, g.row_sum(given)));
  g.mark_output(g.layer_norm(x, computed, given, 1e-6F));
  s.run_awkward_rows();
}

}  // namespace

Case at_awkward_widths(std::string name, std::function<Value(Script&, int64_t width)> build) {
  return {std::move(name), [build = std::move(build)](Script& s) {
            for (const int64_t width : {1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 577}) {
              s.graph.mark_output(build(s, width));
            }
            s.run_awkward_rows();
          }};
}

void add_row_cases(std::vector<Case>& cases) {
  add_elementwise_cases(cases);
  add_q8_cases(cases);
  add_reduction_cases(cases);
  cases.push_back({"one_long_row", one_long_row});
  add_norm_cases(cases);
  add_rope_cases(cases);
  cases.push_back({"operands_of_any_kind", operands_of_any_kind});
}

}  // namespace assay::conformance
