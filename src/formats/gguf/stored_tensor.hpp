#pragma once

#include <string>

#include "base/tensor_source.hpp"
#include "formats/gguf/file_bytes.hpp"
#include "formats/gguf/header.hpp"

namespace assay::gguf {

struct StoredTensor {
  File file;
  std::string name;
  TensorEntry entry;

  // A type that is not supported is an error. A quantized vector is given as f32.
  //
  // With `heads`, its rows (a vector's entries) are that many heads, each stored with its two halves
  // interleaved, and are given with the halves apart.
  Tensor open(int64_t heads = 0) const;
};

}  // namespace assay::gguf
