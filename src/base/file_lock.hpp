#pragma once

#include <filesystem>
#include <functional>

namespace assay {

// An exclusive flock, the kind that Python's filelock takes. It ends with the object or with the process,
// so it is never stale. On a file system without locks it excludes nobody.
class FileLock {
 public:
  // Creates the file if need be. If another holds the lock, calls `on_wait` and waits.
  FileLock(const std::filesystem::path& path, const std::function<void()>& on_wait);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  FileLock() = default;

  int descriptor_ = -1;
};

}  // namespace assay
