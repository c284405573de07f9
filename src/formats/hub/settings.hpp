#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace assay::hub {

struct Settings {
  std::filesystem::path cache;
  std::string endpoint = "https://huggingface.co";  // With no final slash.
  std::string token;                                // Empty if there is none.
  std::string token_origin;                         // The variable or file that gave it.
  std::string ca_file;                              // Both empty for the system's certificates.
  std::string ca_folder;
  bool offline = false;

  std::chrono::milliseconds metadata_timeout{10'000};
  // For the request that asks whether a cached model is current.
  std::chrono::milliseconds refresh_timeout{3'000};
  // The longest silence in a download.
  std::chrono::milliseconds stall_timeout{10'000};
  // Doubles with each failure in a row.
  std::chrono::milliseconds first_retry_delay{500};

  // From the variables of huggingface_hub.
  static Settings from_environment();
};

}  // namespace assay::hub
