#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

#include "base/json_fwd.hpp"

namespace assay {

inline constexpr int kMaxJsonDepth = 128;
inline constexpr int64_t kMaxJsonFileBytes = int64_t{256} << 20;

// Parses untrusted text in about linear time. Errors name `source`. Of repeated keys the last one counts.
Json parse_json(std::string_view text, std::string_view source);

Json read_json_file(const std::filesystem::path& path);

}  // namespace assay
