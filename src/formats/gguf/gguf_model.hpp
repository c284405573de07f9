#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/function_ref.hpp"
#include "formats/checkpoint.hpp"
#include "formats/config_file.hpp"
#include "formats/gguf/metadata.hpp"
#include "formats/gguf/stored_tensor.hpp"

namespace assay {

// A GGUF file, or all its splits, presented as `transformers` would have saved the model. Opening parses each
// header and reads no weights.
class GgufModel {
 public:
  using Tensors = std::map<std::string, gguf::StoredTensor, std::less<>>;

  // `first` names the only file or the first split.
  explicit GgufModel(const std::string& first);
  // `open` gives the file of a name.
  GgufModel(const std::string& first, FunctionRef<gguf::File(const std::string&)> open);

  const gguf::Metadata& metadata() const { return metadata_; }
  // Under their names in the file.
  const Tensors& tensors() const { return tensors_; }

  // Both refuse an architecture that is not supported. The config also has the keys of
  // generation_config.json.
  ConfigFile config() const;
  Checkpoint checkpoint() const;

 private:
  // Adds the file's tensors, and gives its keys.
  gguf::Metadata add_file(const gguf::File& file);

  Tensors tensors_;
  gguf::Metadata metadata_;
};

}  // namespace assay
