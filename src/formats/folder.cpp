#include "formats/folder.hpp"

#include "base/error.hpp"

namespace assay {

bool has_entry(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::vector<std::string> files_in(const std::filesystem::path& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    files.push_back(entry->path().filename().string());
  }
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  return files;
}

}  // namespace assay
