#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace assay::hub {

struct ModelId {
  std::string repository;         // owner/name
  std::string revision = "main";  // A branch, a tag or a commit. It is safe to use as a relative path.
  std::string file;  // A GGUF file, or the end of its name. It may be empty, and is safe in the same way.

  // As a user would write it, without the file.
  std::string name() const { return revision == "main" ? repository : repository + "@" + revision; }
};

// Reads `owner/name[@revision][:file]`. Empty unless `text` starts like that; a fault after the name is an
// error.
std::optional<ModelId> parse_model_id(std::string_view text);

}  // namespace assay::hub
