#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace assay::gguf {

// A file on disk or on the hub. Any thread may read it.
class FileBytes {
 public:
  virtual ~FileBytes() = default;
  // For messages.
  virtual std::string name() const = 0;
  virtual int64_t size() const = 0;
  // Fills `out`, or throws.
  virtual void read(int64_t offset, std::span<std::byte> out) const = 0;
};

using File = std::shared_ptr<const FileBytes>;

File open_file(const std::filesystem::path& path);

inline constexpr const char* kGetItAgain = "Download or convert the file again.";

[[noreturn]] void refuse(const std::string& file, std::string_view field, std::string found,
                         std::string remedy = kGetItAgain);

}  // namespace assay::gguf
