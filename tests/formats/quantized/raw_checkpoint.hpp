#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.hpp"

namespace assay::test {

struct RawTensor {
  std::string dtype;
  std::vector<int64_t> shape;
  std::string bytes;
};

template <typename Element>
RawTensor raw_tensor(std::string dtype, std::vector<int64_t> shape, const std::vector<Element>& elements) {
  return {std::move(dtype), std::move(shape),
          std::string(reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element))};
}

// A checkpoint as its files hold it, for a test to alter.
struct RawCheckpoint {
  // With these as its quantization_config, and no tensors.
  static RawCheckpoint with_settings(std::string_view settings);
  // One of tests/fixtures/quantized.
  static RawCheckpoint of(const std::string& model);

  // Saves it in a folder that lasts while it is open.
  Checkpoint open() const;

  std::map<std::string, std::string> files;  // All but the weights.
  std::map<std::string, RawTensor> tensors;
};

}  // namespace assay::test
