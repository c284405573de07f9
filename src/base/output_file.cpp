#include "base/output_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "base/error.hpp"

namespace assay {

OutputFile::OutputFile(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)) {
  if (descriptor_ < 0) fail_with_errno("cannot write " + path_.string());
  size_ = std::max<int64_t>(::lseek(descriptor_, 0, SEEK_END), 0);
}

OutputFile::~OutputFile() { ::close(descriptor_); }

void OutputFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), size_);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("cannot write " + path_.string());
    size_ += count;
    bytes.remove_prefix(count);
  }
}

void OutputFile::clear() {
  if (::ftruncate(descriptor_, 0) != 0) fail_with_errno("cannot write " + path_.string());
  size_ = 0;
}

void OutputFile::publish(const std::filesystem::path& final_path) {
  if (::fsync(descriptor_) != 0) fail_with_errno("cannot write " + path_.string());
  if (std::rename(path_.c_str(), final_path.c_str()) != 0)
    fail_with_errno("cannot write " + final_path.string());
}

void replace_file(const std::filesystem::path& path, std::string_view contents) {
  static std::atomic<uint64_t> serial = 0;
  OutputFile file(fmt::format("{}.{}-{}.tmp", path.string(), ::getpid(), serial++));
  try {
    file.clear();
    file.append(contents);
    file.publish(path);
  } catch (const Error&) {
    ::unlink(file.path().c_str());
    throw;
  }
}

}  // namespace assay
