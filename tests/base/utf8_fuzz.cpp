#include <cstdint>
#include <cstdlib>

#include "base/error.hpp"
#include "base/utf8.hpp"

// Repaired and decoded text is always valid, and repair changes only what is not.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto is_valid = [](std::string_view text) {
    return assay::find_invalid_utf8(text) == std::string_view::npos;
  };
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const std::string repaired = assay::repair_utf8(bytes);
  if (!is_valid(repaired) || is_valid(bytes) != (repaired == bytes)) std::abort();
  try {
    if (!is_valid(assay::decode_saved_text(std::string(bytes), "input"))) std::abort();
  } catch (const assay::Error&) {
    return 0;
  }
  return 0;
}
