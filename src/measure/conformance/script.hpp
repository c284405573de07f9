#pragma once

#include <cstdint>
#include <map>
#include <variant>
#include <vector>

#include "base/encoding.hpp"
#include "graph/backend.hpp"

namespace assay::conformance {

struct PageCopy {
  int group = 0;
  int32_t from = 0;
  int32_t to = 0;
};

// One run, with the pages copied before it and the elements of every input.
struct Step {
  Extents extents;
  std::vector<PageCopy> copies;
  std::map<Value, std::vector<float>> floats;
  std::map<Value, std::vector<int32_t>> integers;
};

struct Range {
  float center = 0;
  float radius = 1;
};

// How a parameter is stored. Quantized values are always centered on zero.
using Format = std::variant<DType, Encoding>;

// The experts that each row goes to.
struct Routing {
  int32_t experts = 0;
  Value ids;
};

// A graph and the runs to make of it. Seeds follow the order of the calls, so make one call per statement:
// compilers evaluate arguments in different orders.
class Script {
 public:
  explicit Script(int page_tokens) : page_tokens_(page_tokens) {}

  Graph graph;
  Capacity capacity;
  std::vector<Step> steps;

  int page_tokens() const { return page_tokens_; }

  // Inputs that each step fills with fresh seeded values.
  Value floats(Shape shape, Range range = {});
  Value rows(int64_t columns, Range range = {}) { return floats(Shape(Symbol::tokens, {columns}), range); }
  Value integers(Shape shape, int32_t end);

  Tensor tensor(const Format& format, std::vector<int64_t> shape, Range range = {}) const;
  Value given(Tensor contents);
  Value parameter(const Format& format, std::vector<int64_t> shape, Range range = {});
  // Scaled so that a product is about as large as its input.
  Value weight(const Format& format, int64_t outputs, int64_t inputs);
  Value rms_norm(Value x, int64_t width, DType dtype = DType::f32);
  Value layer_norm(Value x, DType dtype = DType::f32);
  // x * weight', with or without a bias.
  Value project(Value x, const Format& format, int64_t outputs);
  Value project_with_bias(Value x, const Format& format, int64_t outputs);
  Value project(Value x, const Routing& routing, const Format& format, int64_t outputs);
  // Frequencies from 1 down to about 1 / 10,000.
  Value rope_table(Value positions, int pairs, float magnitude = 1);

  // Adds a step and makes room for it. The caller may then edit it.
  Step& run(const Extents& extents);
  // Steps of 0 to 14, 25 and 70 rows, which reach every height of a kernel's tile and every size class.
  void run_awkward_rows();

 private:
  int page_tokens_;
  std::map<Value, Range> float_ranges_;
  std::map<Value, int32_t> integer_ends_;
};

}  // namespace assay::conformance
