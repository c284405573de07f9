#include "formats/hub/model_id.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/hub/protocol.hpp"
#include "formats/untrusted_text.hpp"

namespace assay::hub {
namespace {

// The hub's rules for an owner or a name. The cache joins the two with "--".
bool is_name_part(std::string_view part) {
  constexpr size_t kMaxBytes = 96;
  return !part.empty() && part.size() <= kMaxBytes && std::ranges::all_of(part, is_name_character) &&
         part.find_first_not_of(".-") == 0 && part.find("--") == std::string_view::npos &&
         part.find("..") == std::string_view::npos;
}

}  // namespace

std::optional<ModelId> parse_model_id(std::string_view text) {
  const std::string_view repository = text.substr(0, text.find_first_of("@:"));
  const size_t slash = repository.find('/');
  if (slash == std::string_view::npos) return {};
  if (!is_name_part(repository.substr(0, slash)) || !is_name_part(repository.substr(slash + 1))) return {};

  ModelId id{.repository = std::string(repository)};
  std::string_view rest = text.substr(repository.size());
  if (const size_t colon = rest.find(':'); colon != std::string_view::npos) {
    id.file = rest.substr(colon + 1);
    rest = rest.substr(0, colon);
    if (!stays_inside_folder(id.file)) {
      fail(
          "{}: the file is empty or leads out of the cache. Give a GGUF file, or a type such as Q4_K_M, "
          "after \":\".",
          excerpt(text));
    }
  }
  if (!rest.empty()) id.revision = rest.substr(1);
  if (!stays_inside_folder(id.revision)) {
    fail("{}: the revision is empty or leads out of the cache. Give a branch, a tag or a commit after \"@\".",
         excerpt(text));
  }
  return id;
}

}  // namespace assay::hub
