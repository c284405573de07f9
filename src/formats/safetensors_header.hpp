#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

struct SafetensorsEntry {
  std::string dtype;  // As the file spells it.
  std::vector<int64_t> shape;
  int64_t begin = 0;  // Byte offsets from the start of the data.
  int64_t end = 0;
};

using SafetensorsEntries = std::map<std::string, SafetensorsEntry, std::less<>>;

// Parses the JSON at the head of `file`. In the result each tensor has the size that its shape and type call
// for, and together they cover the `data_bytes` after the header exactly once.
SafetensorsEntries parse_safetensors_header(std::string_view json, int64_t data_bytes,
                                            const std::string& file);

[[noreturn]] void refuse_damaged_file(const std::string& file, std::string_view field, std::string found);

}  // namespace assay
