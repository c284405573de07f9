#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "base/input_file.hpp"
#include "base/tensor_source.hpp"
#include "formats/safetensors_header.hpp"
#include "formats/stored_tensor.hpp"

namespace assay {

// One safetensors file. Opening checks the header and reads no weights.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return file_->path(); }
  const SafetensorsEntries& entries() const { return entries_; }

  // An absent tensor is an error. The result keeps the file open.
  StoredTensor stored(std::string_view name) const;
  // As `stored`, for a tensor whose type must be F32, F16 or BF16.
  Tensor tensor(std::string_view name) const;

 private:
  std::shared_ptr<const InputFile> file_;
  int64_t data_offset_ = 0;
  SafetensorsEntries entries_;
};

[[noreturn]] void refuse_missing_tensor(const std::filesystem::path& file, std::string_view name);

}  // namespace assay
