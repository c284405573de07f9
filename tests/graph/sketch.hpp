#pragma once

#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace assay::test {

// A graph with shorthands for leaves whose contents do not matter.
struct Sketch : Graph {
  Value floats(Shape of) { return input("floats", {DType::f32, std::move(of)}); }
  Value rows(int64_t width) { return floats(Shape(Symbol::tokens, {width})); }
  Value integers(Shape of = Shape(Symbol::tokens)) { return input("integers", {DType::i32, std::move(of)}); }
  Value weight(std::vector<int64_t> sizes) {
    return parameter(std::to_string(size()), random_tensor(DType::bf16, std::move(sizes), {}));
  }
  Paging paging() { return {integers(), integers(), integers(Shape(Symbol::sequences, {4}))}; }

  Value project(Value x, int64_t width) { return matmul(x, weight({width, shape(x).columns()})); }
  Value norm(Value x, int64_t width) { return rms_norm(x, weight({width}), 1e-5F); }
  Value output(Value value) {
    mark_output(value);
    return value;
  }
};

}  // namespace assay::test
