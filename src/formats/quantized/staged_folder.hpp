#pragma once

#include <filesystem>

namespace assay::quantized {

// A folder that is filled under a temporary name beside its final one. Unless it was published, it is removed
// with the object.
class StagedFolder {
 public:
  // Anything at `destination` but an empty folder is an error.
  static void require_free(const std::filesystem::path& destination);

  explicit StagedFolder(const std::filesystem::path& destination);
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  // Fails if the destination has gained a file meanwhile.
  void publish();

 private:
  std::filesystem::path destination_;
  std::filesystem::path path_;
};

}  // namespace assay::quantized
