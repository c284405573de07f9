#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "base/error.hpp"
#include "formats/hub/model_id.hpp"
#include "formats/hub/protocol.hpp"

namespace {

using namespace assay::hub;

// Whatever the parsers accept ends up in a path.
void require_inside_folder(const std::string& name) {
  if (!(std::filesystem::path("/cache") / name).lexically_normal().string().starts_with("/cache/"))
    std::abort();
}

void read_as_model_id(const std::string& text) {
  if (const auto id = parse_model_id(text)) {
    require_inside_folder(id->repository);
    require_inside_folder(id->revision);
    require_inside_folder(id->file);
  }
}

void read_as_listing(const std::string& text) {
  if (const auto listing = parse_listing(text, "fuzz")) require_inside_folder(listing->commit);
}

void read_as_headers(const std::string& text) {
  Headers headers;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) headers.add_line(line);
  if (range_start(headers).value_or(0) < 0) std::abort();
  if (const auto wait = requested_wait(headers); wait && wait->count() < 0) std::abort();
  require_inside_folder(parse_remote_file(headers, "file", "fuzz").tag);
  require_inside_folder(require_commit(headers["x-repo-commit"], "fuzz"));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const auto read : {read_as_model_id, read_as_listing, read_as_headers}) {
    try {
      read({reinterpret_cast<const char*>(data), size});
    } catch (const assay::Error&) {
      continue;
    }
  }
  return 0;
}
