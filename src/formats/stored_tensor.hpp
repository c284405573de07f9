#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor_source.hpp"

namespace assay {

// A tensor of any type, as a safetensors file holds it.
struct StoredTensor {
  std::string name;
  std::string file;
  std::string dtype;  // As the file spells it. Empty for a tensor that the file lacks.
  std::vector<int64_t> shape;
  int64_t bytes = 0;
  // The offset counts from the tensor's first byte. Any thread may call it.
  std::function<void(int64_t offset, std::span<std::byte> out)> read;

  bool exists() const { return !dtype.empty(); }
  int64_t elements() const;
  // For F32, F16 and BF16.
  std::optional<DType> float_type() const;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

// A type other than F32, F16 or BF16 is an error.
Tensor float_tensor(const StoredTensor& stored);

}  // namespace assay
