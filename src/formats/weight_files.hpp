#pragma once

#include <filesystem>
#include <functional>
#include <map>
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

// The error for a `model` that has neither file, which says what it has among `files` instead.
[[noreturn]] void refuse_missing_weights(const std::string& model, const std::vector<std::string>& files);

}  // namespace assay
