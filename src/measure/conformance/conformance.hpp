#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "graph/backend.hpp"
#include "measure/conformance/script.hpp"

// Small graphs that cover every op and every fusion, run on a back end and on the oracle.
namespace assay::conformance {

struct Case {
  std::string name;
  std::function<void(Script&)> write;
};

struct Result {
  // The largest error as a multiple of its tolerance. Infinite if the back end refused the case.
  double worst_error = 0;
  std::string detail;  // Where that error is, or why the case was refused.
  uint64_t hash = 0;   // As output_hash gives it.

  bool passed() const { return worst_error <= 1; }
};

std::vector<Case> all_cases();

// `oracle` must run one node per launch, as the reference back end does.
Result check(const Case& test, Backend& backend, Backend& oracle);

// A hash of the bits of every output of every run. All NaNs count as one.
uint64_t output_hash(const Case& test, Backend& backend);

// Such a case may use a processor's own bf16 dot product, so its bits may differ between targets.
bool rounds_activations_to_bf16(const Case& test);
// Such a case may multiply integers once its rounding is fused, so fusion may change its bits.
bool multiplies_codes(const Case& test);

}  // namespace assay::conformance
