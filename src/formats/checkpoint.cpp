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

namespace {

struct SafetensorsFolder final : TensorStore {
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

  std::vector<std::string> names() const override {
    std::vector<std::string> sorted;
    sorted.reserve(file_of_tensor.size());
    for (const auto& [name, file] : file_of_tensor) sorted.push_back(name);
    return sorted;
  }

  bool contains(std::string_view name) const override { return file_of_tensor.contains(name); }

  Tensor tensor(std::string_view name) const override {
    const auto named = file_of_tensor.find(name);
    if (named == file_of_tensor.end()) refuse_missing_tensor(listing, name);
    return named->second->tensor(name);
  }

  fs::path file_of(std::string_view name) const override {
    const auto named = file_of_tensor.find(name);
    return named == file_of_tensor.end() ? listing : named->second->path();
  }
};

}  // namespace

Checkpoint Checkpoint::open(const fs::path& folder) {
  auto contents = std::make_shared<SafetensorsFolder>();
  if (has_entry(folder / kWeightsFile)) {
    contents->add_single_file(folder);
  } else if (has_entry(folder / kShardIndexFile)) {
    contents->add_shards(folder);
  } else {
    refuse_missing_weights(folder.string(), files_in(folder));
  }
  return Checkpoint(std::move(contents));
}

}  // namespace assay
