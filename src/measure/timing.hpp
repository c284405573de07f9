#pragma once

#include <vector>

namespace assay {

struct Timing {
  double median_us = 0;
  double p95_us = 0;
  double best_us = 0;
  double mean_us = 0;
  std::vector<double> samples_us;  // In the order in which they were taken.
};

// The value at `fraction` of the way through the sorted values, interpolated as NumPy does by default.
// Both functions need at least one value.
double quantile(std::vector<double> values, double fraction);
Timing summarize(std::vector<double> samples_us);

}  // namespace assay
