#include <cstdlib>

#include "base/error.hpp"
#include "formats/safetensors_header.hpp"

// The input is a header for 64 bytes of data.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr int64_t kDataBytes = 64;
  try {
    int64_t covered = 0;
    for (const auto& [name, entry] :
         assay::parse_safetensors_header({reinterpret_cast<const char*>(data), size}, kDataBytes, "fuzz")) {
      if (entry.begin < 0 || entry.end > kDataBytes) std::abort();
      covered += entry.end - entry.begin;
    }
    if (covered != kDataBytes) std::abort();
  } catch (const assay::Error&) {
    return 0;
  }
  return 0;
}
