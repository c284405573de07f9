#include "graph/shape.hpp"

#include <array>

namespace assay {

int64_t Shape::elements(const Extents& extents) const {
  int64_t count = symbol ? extents[*symbol] : 1;
  for (const int64_t size : sizes) count *= size;
  return count;
}

std::string to_string(const Shape& shape) {
  constexpr std::array<const char*, 3> kSymbols = {"tokens", "sequences", "outputs"};
  std::string text = shape.symbol ? kSymbols[static_cast<size_t>(*shape.symbol)] : "";
  for (const int64_t size : shape.sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

}  // namespace assay
