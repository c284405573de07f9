#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace assay::test {

// A committed file or folder under tests/fixtures.
std::filesystem::path fixture(std::string_view name);

// A public test file, under ASSAY_TEST_DATA or else ../shared/data. It may be absent.
std::filesystem::path public_data(std::string_view name);

// The contents of an .xz file.
std::string read_xz(const std::filesystem::path& path);

// A new folder, removed with the object.
class TempFolder {
 public:
  TempFolder();
  ~TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Writes or replaces a file, making the folders above it.
  std::filesystem::path write(std::string_view name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace assay::test
