#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.hpp"
#include "graph/backend.hpp"
#include "measure/conformance/conformance.hpp"

namespace assay {

struct CheckedCase {
  std::string name;
  conformance::Result result;
};

// The conformance suite's results on one device. There is at least one case.
struct CheckReport {
  DeviceInfo device;
  std::vector<CheckedCase> cases;
  std::vector<std::string> notes;

  bool passed() const;
};

// The cases whose name holds `filter`. If there are none, that is an error.
std::vector<conformance::Case> cases_matching(const std::string& filter);

Json to_json(const CheckReport& report);
// A line for each group of cases and for each failure, and then the verdict. Leaves out the notes.
std::string format_table(const CheckReport& report);

}  // namespace assay
