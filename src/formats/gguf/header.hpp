#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "formats/gguf/file_bytes.hpp"
#include "formats/gguf/metadata.hpp"

namespace assay::gguf {

struct TensorEntry {
  uint32_t type = 0;
  std::vector<int64_t> shape;  // With the row's length last, which is the reverse of the file's order.
  int64_t offset = 0;          // From the start of the file.
  int64_t bytes = 0;           // Zero if the type is unknown.
};

using TensorEntries = std::map<std::string, TensorEntry, std::less<>>;

struct Header {
  Metadata metadata;
  TensorEntries tensors;  // Each lies inside the file, and none overlaps another.
};

// Parses version 2 or 3. No count is trusted: memory grows only with the bytes that were read.
Header read_header(const FileBytes& file);

}  // namespace assay::gguf
