#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace assay::hub {

struct ModelId {
  std::string repository;         // owner/name
  std::string revision = "main";  // A branch, a tag or a commit. It is safe to use as a relative path.

  // As a user would write it.
  std::string name() const { return revision == "main" ? repository : repository + "@" + revision; }
};

// Reads `owner/name[@revision]`. Empty unless `text` starts like that; a fault after the name is an error.
std::optional<ModelId> parse_model_id(std::string_view text);

}  // namespace assay::hub
