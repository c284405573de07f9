#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace assay {

// A broken link counts, so that opening it reports the cause and no other file takes its place.
bool has_entry(const std::filesystem::path& path);

// The names of the folder's entries, in no order.
std::vector<std::string> files_in(const std::filesystem::path& folder);

}  // namespace assay
