#include "measure/timing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.hpp"

namespace assay {

double quantile(std::vector<double> values, double fraction) {
  if (values.empty()) fail("a timing needs at least one sample");
  std::ranges::sort(values);
  const double place = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
}

Timing summarize(std::vector<double> samples_us) {
  const double total_us = std::accumulate(samples_us.begin(), samples_us.end(), 0.0);
  Timing timing{.median_us = quantile(samples_us, 0.5),
                .p95_us = quantile(samples_us, 0.95),
                .best_us = quantile(samples_us, 0),
                .mean_us = total_us / static_cast<double>(samples_us.size())};
  timing.samples_us = std::move(samples_us);
  return timing;
}

}  // namespace assay
