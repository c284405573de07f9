#pragma once

#include "measure/bench.hpp"

namespace assay {

// A row for each limit that the device has, from the fastest of its probes. A sample of the launch row is the
// time of one launch.
Report run_limits_suite(Bench& bench);

}  // namespace assay
