#include <string>

#include "api/batch_file.hpp"
#include "base/error.hpp"
#include "base/json.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string bytes(reinterpret_cast<const char*>(data), size);
  try {
    for (const assay::BatchLine& line : assay::split_batch(bytes, "fuzz")) {
      assay::read_settings(assay::parse_batch_line(line.text, "fuzz"), {});
    }
  } catch (const assay::Error&) {
    return 0;
  }
  return 0;
}
