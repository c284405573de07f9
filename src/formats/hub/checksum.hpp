#pragma once

#include <filesystem>
#include <string_view>

#include "formats/hub/protocol.hpp"

namespace assay::hub {

// Whether `tag` looks like the SHA-256 of a large file or the git SHA-1 of a small one.
bool is_checksum(std::string_view tag);

// Whether the file at `path` has the size of `file` and, if the tag is one, its checksum.
bool has_contents(const std::filesystem::path& path, const RemoteFile& file);

}  // namespace assay::hub
