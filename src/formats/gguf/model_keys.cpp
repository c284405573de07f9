#include "formats/gguf/model_keys.hpp"

#include <cmath>
#include <utility>

#include "base/error.hpp"

namespace assay::gguf {

ModelKeys::ModelKeys(const GgufModel& model)
    : model_(model),
      metadata_(model.metadata()),
      prefix_(fmt::format("{}.", metadata_.string("general.architecture"))) {}

int ModelKeys::size(std::string_view key, std::optional<int> fallback) const {
  const int64_t value = integer(key, fallback);
  if (value < 1 || !std::in_range<int>(value))
    refuse(key, fmt::format("{} where a positive integer below 2^31 is needed", value));
  return static_cast<int>(value);
}

int64_t ModelKeys::integer(std::string_view key, std::optional<int64_t> fallback) const {
  return metadata_.integer(full(key), fallback);
}

double ModelKeys::number(std::string_view key, std::optional<double> fallback) const {
  return metadata_.number(full(key), fallback);
}

std::string_view ModelKeys::string(std::string_view key, std::string_view fallback) const {
  return metadata_.string(full(key), fallback);
}

std::vector<int64_t> ModelKeys::by_layer(std::string_view key, std::optional<int64_t> fallback) const {
  std::vector<int64_t> values;
  if (!metadata_.is_array(full(key))) {
    values.assign(layers(), integer(key, fallback));
    return values;
  }
  if (const int64_t count = metadata_.count(full(key)); count != layers())
    refuse(key, fmt::format("{} entries for {} layers", count, layers()));
  return metadata_.integers(full(key));
}

int ModelKeys::layers() const {
  constexpr int kMaxLayers = 4096;  // Lists by layer are made before a family checks its own limit.
  const int count = size("block_count");
  if (count > kMaxLayers) refuse("block_count", fmt::format("{}, above the limit of {}", count, kMaxLayers));
  return count;
}

std::vector<bool> ModelKeys::sliding_layers(int period) const {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  const bool is_listed = metadata_.is_array(full(kPattern));
  std::vector<bool> slides;
  for (const int64_t value : by_layer(kPattern, period)) {
    // A period of zero means that no layer is global.
    slides.push_back(is_listed ? value != 0 : value <= 0 || (std::ssize(slides) + 1) % value != 0);
  }
  return slides;
}

std::vector<float> ModelKeys::pair_values(std::string_view tensor, int pairs) const {
  constexpr int kMaxPairs = 1 << 16;
  const auto named = model_.tensors().find(tensor);
  if (named == model_.tensors().end()) return {};
  if (named->second.entry.shape != std::vector<int64_t>{std::min(pairs, kMaxPairs)})
    metadata_.refuse(tensor,
                     fmt::format("a tensor that is not one value for each of {} pairs of lanes", pairs));
  std::vector<float> values = named->second.open()->read_floats();
  for (const float value : values) {
    if (!std::isfinite(value) || value <= 0)
      metadata_.refuse(tensor, fmt::format("{} where a finite positive number is needed", value));
  }
  return values;
}

void ModelKeys::refuse(std::string_view key, std::string found, std::string remedy) const {
  metadata_.refuse(full(key), std::move(found), std::move(remedy));
}

}  // namespace assay::gguf
