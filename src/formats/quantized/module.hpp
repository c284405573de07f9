#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/stored_tensor.hpp"

namespace assay {

// A tensor that is made from stored ones.
struct PresentedTensor {
  Tensor tensor;
  std::string file;
  // An unlisted tensor is there for a model that asks for it, and no fault in one that does not.
  bool is_listed = true;
};

using PresentedTensors = std::map<std::string, PresentedTensor, std::less<>>;

namespace quantized {

// The stored tensors whose names differ only after the last dot. That last word names the part.
class Module {
 public:
  // The prefix ends in a dot, or is empty.
  Module(std::string prefix, std::string file) : prefix_(std::move(prefix)), file_(std::move(file)) {}

  std::string_view name() const;
  std::vector<std::string> parts() const;
  bool has(std::string_view part) const { return parts_.contains(part); }
  // Whether it has the part in a type other than F32, F16 or BF16.
  bool has_packed(std::string_view part) const;

  void add(StoredTensor tensor);
  // Removes a part. If there is none, the result does not exist, but has its name for an error message.
  StoredTensor take(std::string_view part);
  void present(std::string_view part, Tensor tensor, bool is_listed = true);
  // Moves out the parts that were not taken, and those that were presented.
  void hand_over(StoredTensors& stored, PresentedTensors& presented) &&;

 private:
  std::string prefix_;
  std::string file_;
  StoredTensors parts_;
  PresentedTensors presented_;
};

// Each of these describes what is wrong with a part, and is empty if nothing is.
std::string type_fault(const StoredTensor& part, std::string_view dtype);
// Dimensions of 1 do not count.
std::string shape_fault(const StoredTensor& part, const std::vector<int64_t>& shape);

void require_part(const StoredTensor& part, std::string_view dtype, const std::vector<int64_t>& shape);
// For a part that does not agree with the others or with the settings.
[[noreturn]] void refuse_part(const StoredTensor& part, std::string found);
[[noreturn]] void refuse_encoding(const StoredTensor& part, std::string_view encoding);

inline constexpr const char* kSupportedFormats =
    "Use the model's float checkpoint, or one in MLX, NVFP4, MXFP4, FP8 (E4M3), AWQ or GPTQ format.";

}  // namespace quantized
}  // namespace assay
