#include "support/files.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "base/environment.hpp"
#include "base/error.hpp"

namespace assay::test {

namespace fs = std::filesystem;

fs::path fixture(std::string_view name) { return fs::path(ASSAY_SOURCE_DIR) / "tests/fixtures" / name; }

fs::path public_data(std::string_view name) {
  return fs::path(environment_variable("ASSAY_TEST_DATA").value_or(ASSAY_SOURCE_DIR "/../shared/data")) /
         name;
}

std::string read_xz(const fs::path& path) {
  ::setenv("ASSAY_XZ_FILE", path.c_str(), 1);  // Spares quoting the path for the shell.
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  FILE* pipe = ::popen("xz --decompress --stdout \"$ASSAY_XZ_FILE\"", "r");
  if (pipe == nullptr) fail_with_errno("cannot start xz");
  std::string contents;
  std::array<char, 65536> buffer{};
  while (const size_t count = std::fread(buffer.data(), 1, buffer.size(), pipe))
    contents.append(buffer.data(), count);
  if (::pclose(pipe) != 0) fail("xz could not read {}", path.string());
  return contents;
}

TempFolder::TempFolder() {
  std::string name = fs::temp_directory_path() / "assay-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) fail_with_errno("cannot make " + name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempFolder::write(std::string_view name, std::string_view contents) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream stream(file, std::ios::binary);
  if (!(stream << contents).flush()) fail("cannot write {}", file.string());
  return file;
}

}  // namespace assay::test
