#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor_source.hpp"

namespace assay {

// Tensors under the names that `transformers` gives them, however a file format stores them. Checkpoint says
// what each function does.
class TensorStore {
 public:
  virtual ~TensorStore() = default;
  virtual std::vector<std::string> names() const = 0;
  virtual bool contains(std::string_view name) const = 0;
  virtual Tensor tensor(std::string_view name) const = 0;
  virtual std::filesystem::path file_of(std::string_view name) const = 0;
};

// The named tensors of a model. Opening checks every header and reads no weights.
class Checkpoint {
 public:
  // A folder with model.safetensors, or with the shards that its index lists. Each quantized module X comes
  // as one tensor, X.weight, as quantized/quantization.hpp describes.
  static Checkpoint open(const std::filesystem::path& folder);
  explicit Checkpoint(std::shared_ptr<const TensorStore> store) : store_(std::move(store)) {}

  // Sorted.
  std::vector<std::string> names() const { return store_->names(); }
  bool contains(std::string_view name) const { return store_->contains(name); }
  // An absent tensor, or one whose type is not supported, is an error. The result keeps its file open.
  Tensor tensor(std::string_view name) const { return store_->tensor(name); }
  // The file that holds the tensor or, if there is none, the file that should list it.
  std::filesystem::path file_of(std::string_view name) const { return store_->file_of(name); }

 private:
  std::shared_ptr<const TensorStore> store_;
};

}  // namespace assay
