#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/dtype.hpp"

namespace assay::reference {

// The elements of one value, in the type that the graph gives it. They start as zeros.
class Array {
 public:
  Array() = default;
  Array(DType dtype, int64_t elements) : dtype_(dtype), bytes_(elements * size_of(dtype)) {}

  std::byte* at(int64_t element) { return bytes_.data() + element * size_of(dtype_); }
  const std::byte* at(int64_t element) const { return bytes_.data() + element * size_of(dtype_); }

  // `Element` must be the array's own type.
  template <typename Element>
  std::span<Element> as() {
    return {reinterpret_cast<Element*>(bytes_.data()), bytes_.size() / sizeof(Element)};
  }
  int32_t integer(int64_t element) const { return *reinterpret_cast<const int32_t*>(at(element)); }
  std::vector<float> floats(int64_t first, int64_t count) const {
    std::vector<float> values(count);
    widen(dtype_, at(first), values);
    return values;
  }

 private:
  DType dtype_ = DType::f32;
  std::vector<std::byte> bytes_;
};

}  // namespace assay::reference
