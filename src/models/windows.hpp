#pragma once

#include <cstdint>
#include <vector>

#include "models/config_fields.hpp"

// Sliding windows. A window of zero means that a layer sees every position.
namespace assay::models {

// sliding_window, of which null means none.
int read_window(const ConfigFile& config, int fallback);

// Each layer's window. The layers that slide are those that layer_types names or, without that list, those
// from `first_sliding` on.
std::vector<int> read_layer_windows(const ConfigFile& config, int layers, int window, int64_t first_sliding);

// The same, where without that list all layers slide but the last of every `period`.
std::vector<int> read_periodic_windows(const ConfigFile& config, int layers, int window, int period);

// The same, for configs in which use_sliding_window turns the window on and max_window_layers places it.
std::vector<int> read_opt_in_windows(const ConfigFile& config, int layers);

}  // namespace assay::models
