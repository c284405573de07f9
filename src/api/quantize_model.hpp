#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "formats/model_source.hpp"

namespace assay {

struct QuantizeRequest {
  std::string model;
  std::filesystem::path destination;  // A new folder, or an empty one.
  std::string weights;                // As --weights spells it.
  std::optional<int> threads;
};

struct QuantizeResult {
  std::string weights;  // In its shortest spelling.
  int64_t parameters = 0;
  int64_t source_bytes = 0;  // These two count tensor data.
  int64_t written_bytes = 0;
};

// Writes a checkpoint that gives the bits of the model under that choice of weights. The folder appears whole
// or not at all, and Ctrl-C is an error. What the config shows to be impossible is refused before a download.
QuantizeResult quantize_model(const QuantizeRequest& request, const DownloadEvents& events,
                              const std::function<void(int64_t done_bytes, int64_t total_bytes)>& progress);

}  // namespace assay
