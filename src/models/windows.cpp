#include "models/windows.hpp"

#include <algorithm>
#include <string>

#include "base/error.hpp"
#include "formats/untrusted_text.hpp"

namespace assay::models {
namespace {

int window_of_type(const ConfigFile& config, const std::string& type, int window) {
  if (type == "full_attention") return 0;
  if (type != "sliding_attention") {
    config.refuse("layer_types", excerpt(type) + ", which is not supported",
                  "A layer can be full_attention or sliding_attention.");
  }
  if (window == 0) {
    config.refuse("layer_types", "sliding_attention, although no sliding_window is in force", kRestoreConfig);
  }
  return window;
}

}  // namespace

int read_window(const ConfigFile& config, int fallback) {
  if (config.is_null("sliding_window")) return 0;
  return std::min(config.positive_int("sliding_window", fallback), kMaxContext);
}

std::vector<int> read_layer_windows(const ConfigFile& config, int layers, int window, int64_t first_sliding) {
  const std::vector<std::string> types = config.strings("layer_types");
  if (config.has("layer_types") && std::ssize(types) != layers) {
    config.refuse("layer_types", fmt::format("{} entries for {} layers", types.size(), layers),
                  kRestoreConfig);
  }
  std::vector<int> windows(layers);
  for (int layer = 0; layer < layers; ++layer) {
    if (!types.empty()) {
      windows[layer] = window_of_type(config, types[layer], window);
    } else if (layer >= first_sliding) {
      windows[layer] = window;
    }
  }
  return windows;
}

std::vector<int> read_periodic_windows(const ConfigFile& config, int layers, int window, int period) {
  std::vector<int> windows = read_layer_windows(config, layers, window, /*first_sliding=*/0);
  if (config.has("layer_types")) return windows;
  if (window == 0 && period > 1)
    config.refuse("sliding_window", "null, although layers slide", kRestoreConfig);
  for (int64_t layer = period - 1; layer < layers; layer += period) windows[layer] = 0;
  return windows;
}

std::vector<int> read_opt_in_windows(const ConfigFile& config, int layers) {
  const int window = config.boolean("use_sliding_window", false) ? read_window(config, 4096) : 0;
  return read_layer_windows(config, layers, window, config.integer("max_window_layers", 28));
}

}  // namespace assay::models
