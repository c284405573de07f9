#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "models/decoder.hpp"

namespace assay::models {

// The values that stand in for a tensor when there is no checkpoint.
struct RandomFill {
  float center = 0;
  float radius = 0;

  static RandomFill gain() { return {1, 0.25F}; }
  static RandomFill bias() { return {0, 0.1F}; }
  // Keeps the variance of what the matrix multiplies.
  static RandomFill matrix(int64_t inputs);
};

// A place among a model's dotted tensor names, such as "model.layers.3.mlp". All the places reached from one
// root share a record of the tensors that were asked for. The ModelFiles must outlive them.
class Weights {
 public:
  explicit Weights(const ModelFiles& model);

  Weights operator[](std::string_view child) const;
  Weights operator[](int index) const { return (*this)[std::to_string(index)]; }
  // The child, or this place itself in a checkpoint that was saved without that prefix.
  Weights optional_prefix(std::string_view child) const;

  const ModelFiles& files() const;
  const std::string& name() const { return name_; }
  // Whether a checkpoint holds a tensor of exactly this name.
  bool is_stored() const;
  // Whether a checkpoint holds any tensor below this place.
  bool holds_tensors() const;
  // The tensor of exactly this name. It is an error if it is absent or has another shape.
  Tensor tensor(const std::vector<int64_t>& shape, RandomFill fill) const;

  // Lets the checkpoint hold a tensor of this name that nothing reads.
  void skip() const;
  // The same for every tensor below this place.
  void skip_module() const;
  // Throws an error that names the tensor and its file. There must be a checkpoint.
  [[noreturn]] void refuse(std::string found, std::string remedy) const;
  // Refuses any tensor that was neither asked for nor skipped: the config would have ignored it.
  void refuse_unused() const;

 private:
  struct Store;

  std::shared_ptr<Store> store_;
  std::string name_;
};

}  // namespace assay::models
