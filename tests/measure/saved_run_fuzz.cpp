#include <cmath>
#include <cstdlib>

#include "base/error.hpp"
#include "base/json.hpp"
#include "measure/compare/comparison.hpp"

// The input is two runs with a zero byte between them, or one run that is compared with itself.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const size_t split = text.find('\0');
  try {
    const assay::Comparison comparison =
        assay::compare_runs(assay::parse_saved_run(text.substr(0, split), "old"),
                            assay::parse_saved_run(text.substr(split + 1), "new"));
    for (const auto& [id, judgement] : comparison.rows) {
      if (!std::isfinite(judgement.slowdown() + judgement.noise + judgement.machine_slowdown)) std::abort();
    }
    if (split == std::string_view::npos && !comparison.passed()) std::abort();
    format_table(comparison);
    to_json(comparison);
  } catch (const assay::Error&) {
    return 0;
  }
  return 0;
}
