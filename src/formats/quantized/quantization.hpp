#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "base/encoding.hpp"
#include "formats/config_file.hpp"
#include "formats/quantized/module.hpp"

namespace assay {

namespace quantized {
class Dialect;
}

// How a safetensors checkpoint is quantized, if it is, according to its settings.
class Quantization {
 public:
  // MLX's key comes first, as a converted model may keep the settings of its source under the next.
  static constexpr std::array kConfigKeys = {"quantization", "quantization_config", "compression_config"};

  // The settings are in the config or, for a file named config.json, may be in a file beside it. Those that
  // name an unsupported encoding are an error.
  explicit Quantization(const ConfigFile& config);
  // The folder need not have a config.json.
  static Quantization of_folder(const std::filesystem::path& folder);
  static void require_supported(const ConfigFile& config);

  // How the format's own tools would store a module such as "model.layers.0.mlp.up_proj", whose weight has
  // rows of `columns` and the type `dtype` before it is quantized. Empty if they would leave it so.
  std::optional<Encoding> declared_encoding(std::string_view module, int64_t columns, DType dtype) const;

  // Takes the codes and scales of each quantized module X out of `stored`, and returns them as one tensor,
  // X.weight. If its columns had to be sorted by group, X.input_order has the original place of each.
  // Scales for activations and caches are dropped. It checks types and shapes, and reads no weights.
  PresentedTensors assemble(StoredTensors& stored) const;

 private:
  std::shared_ptr<const quantized::Dialect> dialect_;  // Null for float weights.
};

}  // namespace assay
