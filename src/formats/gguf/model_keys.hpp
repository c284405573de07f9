#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf/gguf_model.hpp"

namespace assay::gguf {

// The keys under the architecture's name, so that "block_count" is llama.block_count.
class ModelKeys {
 public:
  explicit ModelKeys(const GgufModel& model);

  bool has(std::string_view key) const { return metadata_.has(full(key)); }
  bool has_tensor(std::string_view name) const { return model_.tensors().contains(name); }

  // From 1 to 2^31 - 1.
  int size(std::string_view key, std::optional<int> fallback = {}) const;
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  std::string_view string(std::string_view key, std::string_view fallback) const;
  // One for each layer. A lone value stands for all.
  std::vector<int64_t> by_layer(std::string_view key, std::optional<int64_t> fallback = {}) const;

  int layers() const;
  int hidden_size() const { return size("embedding_length"); }
  int heads() const { return size("attention.head_count"); }
  int kv_heads() const { return size("attention.head_count_kv", heads()); }
  int head_dim() const { return size("attention.key_length", std::max(hidden_size() / heads(), 1)); }
  // Whether each layer's attention slides. Without the key, every `period`-th layer is global.
  std::vector<bool> sliding_layers(int period) const;

  // The values of a vector that holds one for each pair of a head's lanes. Empty if there is no such tensor.
  std::vector<float> pair_values(std::string_view tensor, int pairs) const;

  [[noreturn]] void refuse(std::string_view key, std::string found, std::string remedy = kGetItAgain) const;

 private:
  std::string full(std::string_view key) const { return prefix_ + std::string(key); }

  const GgufModel& model_;
  const Metadata& metadata_;
  std::string prefix_;
};

}  // namespace assay::gguf
