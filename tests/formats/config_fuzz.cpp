#include <functional>

#include "base/error.hpp"
#include "formats/config_file.hpp"

namespace {

bool succeeds(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const assay::Error&) {
    return false;
  }
}

void read_as_every_type(const assay::ConfigFile& config) {
  for (const std::string& key : config.keys()) {
    succeeds([&] { config.positive_int(key); });
    succeeds([&] { config.positive_number(key); });
    succeeds([&] { config.boolean(key); });
    succeeds([&] { config.integers(key); });
    succeeds([&] { config.numbers(key); });
    succeeds([&] { config.strings(key); });
    succeeds([&] { read_as_every_type(config.section(key)); });
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  succeeds([&] {
    read_as_every_type(assay::ConfigFile::parse({reinterpret_cast<const char*>(data), size}, "fuzz"));
  });
  return 0;
}
