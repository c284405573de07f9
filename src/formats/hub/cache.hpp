#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace assay::hub {

// One repository in the cache that huggingface_hub keeps:
//
//   models--OWNER--NAME/refs/REVISION           the commit
//                       blobs/TAG               a file's contents
//                       snapshots/COMMIT/FILE   a link to its blob
//                       .no_exist/COMMIT/FILE   says that the commit has no such file
//                       trees/COMMIT.json       the commit's files; we only read it
//   .locks/models--OWNER--NAME/TAG.lock
//
// Revisions, commits and tags were checked where they entered. File names are checked here.
class Cache {
 public:
  Cache(const std::filesystem::path& root, const std::string& repository);

  const std::filesystem::path& folder() const { return folder_; }

  // The commit that the revision stood for when last seen, if it has a snapshot.
  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit_of(const std::string& revision, const std::string& commit) const;

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  bool has(const std::string& commit, const std::string& file) const;
  // Those that the snapshot holds, in no order.
  std::vector<std::string> files(const std::string& commit) const;
  std::optional<std::vector<std::string>> listed_files(const std::string& commit) const;
  bool is_marked_absent(const std::string& commit, const std::string& file) const;
  // A mark only saves requests, so a cache that cannot be written goes without.
  void mark_absent(const std::string& commit, const std::string& file) const;

  // These two make the folder above the path that they return.
  std::filesystem::path prepare_blob(const std::string& tag) const;
  std::filesystem::path prepare_lock(const std::string& tag) const;
  // Puts a whole blob into a snapshot. The caller holds its lock.
  void link(const std::string& commit, const std::string& file, const std::string& tag) const;

 private:
  std::filesystem::path file_path(const char* area, const std::string& commit, const std::string& file) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace assay::hub
