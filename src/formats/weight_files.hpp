#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/folder.hpp"

// Which files hold a model's weights, in a folder or on the hub.
namespace assay {

// A model that has both is read from the first, as in transformers.
inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";

// From a tensor's name to the name of its shard, which stays inside the model's folder.
using ShardIndex = std::map<std::string, std::string, std::less<>>;

ShardIndex read_shard_index(const std::filesystem::path& path);

// Some published indexes are those of the model before it was quantized. If `files` has none of the index's
// shards, and its numbered shards are one whole set, this is that set. Otherwise it is empty.
std::vector<std::string> shards_in_place_of(const ShardIndex& index, std::vector<std::string> files);

// The one GGUF model among `files` that `tag` picks (see gguf::matching_files); none or several are an error,
// which shows how to write a file's name after `model` and `separator`. Without a tag, the result is empty if
// there are safetensors or no GGUF files.
std::optional<std::string> choose_gguf(const std::string& model, const std::vector<std::string>& files,
                                       std::string_view tag, std::string_view separator);

// The error for a `model` that has neither file, which says what it has among `files` instead.
[[noreturn]] void refuse_missing_weights(const std::string& model, const std::vector<std::string>& files);

}  // namespace assay
