#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor_source.hpp"

namespace assay {

// The named tensors of a model folder: model.safetensors, or the shards that its index lists. Opening
// checks every header and reads no weights.
class Checkpoint {
 public:
  static Checkpoint open(const std::filesystem::path& folder);

  // Sorted.
  std::vector<std::string> names() const;
  bool contains(std::string_view name) const;
  // An absent tensor, or one whose type is not F32, F16 or BF16, is an error. The result keeps its file open.
  Tensor tensor(std::string_view name) const;
  // The file that holds the tensor or, if there is none, the file that should list it.
  std::filesystem::path file_of(std::string_view name) const;

 private:
  struct Contents;
  explicit Checkpoint(std::shared_ptr<const Contents> contents);

  std::shared_ptr<const Contents> contents_;
};

}  // namespace assay
