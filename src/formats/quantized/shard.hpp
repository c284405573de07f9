#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/quantized/written_dialect.hpp"

namespace assay::quantized {

// A new safetensors file, whose tensors are filled in any order and from any thread.
class Shard {
 public:
  // Writes the header. `format` is what the metadata calls the framework, such as "pt".
  Shard(std::filesystem::path path, std::vector<WrittenPart> parts, std::string_view format);

  // The offset counts from the part's first byte.
  void write(const std::string& part, int64_t offset, std::span<const std::byte> bytes);
  // Flushes the file to the disk.
  void finish();

 private:
  void write_at(int64_t position, std::span<const std::byte> bytes);

  std::filesystem::path path_;
  std::map<std::string, int64_t> starts_;  // In the data.
  int64_t data_start_ = 0;
  std::mutex mutex_;
  std::ofstream file_;
};

// As JSON.
std::string quoted_name(const std::string& name);

}  // namespace assay::quantized
