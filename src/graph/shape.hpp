#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "base/dtype.hpp"

namespace assay {

// A size that is known only when a graph runs.
enum class Symbol {
  tokens,     // rows of the packed batch
  sequences,  // sequences that those rows belong to
  outputs,    // rows whose result is wanted
};

// The value of each symbol in one run. Any of them may be zero.
struct Extents {
  int64_t tokens = 0;
  int64_t sequences = 0;
  int64_t outputs = 0;

  int64_t operator[](Symbol symbol) const {
    return symbol == Symbol::tokens ? tokens : symbol == Symbol::sequences ? sequences : outputs;
  }
  bool fits_in(const Extents& most) const {
    return tokens <= most.tokens && sequences <= most.sequences && outputs <= most.outputs;
  }
  bool operator==(const Extents&) const = default;
};

// Row-major dimensions: an optional symbol, then fixed sizes.
struct Shape {
  std::optional<Symbol> symbol;
  std::vector<int64_t> sizes;

  Shape() = default;
  Shape(std::initializer_list<int64_t> fixed) : sizes(fixed) {}
  explicit Shape(std::vector<int64_t> fixed) : sizes(std::move(fixed)) {}
  explicit Shape(Symbol leading, std::vector<int64_t> fixed = {})
      : symbol(leading), sizes(std::move(fixed)) {}

  int rank() const { return static_cast<int>(sizes.size()) + (symbol ? 1 : 0); }
  // The last fixed size, or 1 if there is none.
  int64_t columns() const { return sizes.empty() ? 1 : sizes.back(); }
  int64_t rows(const Extents& extents) const { return elements(extents) / columns(); }
  int64_t elements(const Extents& extents) const;

  bool operator==(const Shape&) const = default;
};

// Such as "[tokens, 576]".
std::string to_string(const Shape& shape);

struct TensorType {
  DType dtype = DType::f32;
  Shape shape;
  int64_t coded_row_bytes = 0;  // Of a quantized parameter or cache, as it is stored.

  int64_t bytes(const Extents& extents) const {
    return coded_row_bytes > 0 ? shape.rows(extents) * coded_row_bytes
                               : shape.elements(extents) * size_of(dtype);
  }
};

}  // namespace assay
