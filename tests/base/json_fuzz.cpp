#include <cstdlib>

#include "base/error.hpp"
#include "base/json.hpp"

// What parse_json accepts, the library's own builder reads as the same document.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  try {
    const assay::Json document = assay::parse_json(text, "input");
    if (document != assay::Json::parse(text)) std::abort();
  } catch (const assay::Error&) {
    return 0;
  }
  return 0;
}
