#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace assay {

// A file that is written under a temporary name, and takes its final one only when it is whole.
class OutputFile {
 public:
  // Opens or creates the temporary file, and keeps what it holds.
  explicit OutputFile(std::filesystem::path path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const { return size_; }

  void append(std::string_view bytes);
  void clear();
  // Flushes the file to the disk and renames it, replacing any file at `final_path`.
  void publish(const std::filesystem::path& final_path);

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

// A reader sees the old contents or the new, never a part.
void replace_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace assay
