#include "formats/checkpoint.hpp"

#include <map>
#include <utility>

#include "base/error.hpp"
#include "formats/folder.hpp"
#include "formats/safetensors.hpp"
#include "formats/untrusted_text.hpp"
#include "formats/weight_files.hpp"

namespace assay {

namespace fs = std::filesystem;

struct Checkpoint::Contents {
  fs::path listing;  // The file that names every tensor.
  std::map<std::string, SafetensorsFile> files;
  std::map<std::string, const SafetensorsFile*, std::less<>> file_of_tensor;

  void add_single_file(const fs::path& folder) {
    listing = folder / kWeightsFile;
    const SafetensorsFile& file = files.try_emplace(kWeightsFile, listing).first->second;
    for (const auto& [tensor, entry] : file.entries()) file_of_tensor.emplace(tensor, &file);
  }

  void add_shards(const fs::path& folder) {
    listing = folder / kShardIndexFile;
    for (const auto& [tensor, shard] : read_shard_index(listing)) {
      if (!files.contains(shard) && !has_entry(folder / shard)) {
        throw Error({.file = listing.string(),
                     .found = fmt::format("that the shard {} is missing", excerpt(shard)),
                     .remedy = "Download it into the same folder."});
      }
      const SafetensorsFile& file = files.try_emplace(shard, folder / shard).first->second;
      if (!file.entries().contains(tensor)) {
        throw Error({.file = file.path().string(),
                     .field = excerpt(tensor),
                     .found = fmt::format("no such tensor, although {} places it here", kShardIndexFile),
                     .remedy = "Download the index and the shards again, from one revision."});
      }
      file_of_tensor.emplace(tensor, &file);
    }
  }
};

Checkpoint::Checkpoint(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

Checkpoint Checkpoint::open(const fs::path& folder) {
  auto contents = std::make_shared<Contents>();
  if (has_entry(folder / kWeightsFile)) {
    contents->add_single_file(folder);
  } else if (has_entry(folder / kShardIndexFile)) {
    contents->add_shards(folder);
  } else {
    refuse_missing_weights(folder.string(), files_in(folder));
  }
  return Checkpoint(std::move(contents));
}

std::vector<std::string> Checkpoint::names() const {
  std::vector<std::string> sorted;
  sorted.reserve(contents_->file_of_tensor.size());
  for (const auto& [name, file] : contents_->file_of_tensor) sorted.push_back(name);
  return sorted;
}

bool Checkpoint::contains(std::string_view name) const { return contents_->file_of_tensor.contains(name); }

Tensor Checkpoint::tensor(std::string_view name) const {
  const auto named = contents_->file_of_tensor.find(name);
  if (named == contents_->file_of_tensor.end()) refuse_missing_tensor(contents_->listing, name);
  return named->second->tensor(name);
}

fs::path Checkpoint::file_of(std::string_view name) const {
  const auto named = contents_->file_of_tensor.find(name);
  return named == contents_->file_of_tensor.end() ? contents_->listing : named->second->path();
}

}  // namespace assay
