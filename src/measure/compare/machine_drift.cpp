#include "measure/compare/machine_drift.hpp"

#include <algorithm>
#include <optional>

#include "measure/timing.hpp"

namespace assay {
namespace {

// A row is judged by its quietest samples, so its limit is that of the quietest readings.
double quiet_rate(const SavedReading& reading) { return quantile(reading.giga_per_s, 1 - kQuietQuantile); }

std::optional<double> slowdown_of(const SavedReading& before, const SavedReading& after) {
  if (before.giga_per_s.empty() || after.giga_per_s.empty() || before.limit != after.limit)
    return std::nullopt;
  return quiet_rate(before) / quiet_rate(after);
}

// The time that the row's bytes need over the time that its arithmetic needs, up to 1.
double reliance_on_bandwidth(const SavedRow& row, const SavedLimits& machine) {
  const SavedReading& bandwidth = (row.limits.bandwidth.giga_per_s.empty() ? machine : row.limits).bandwidth;
  const SavedReading& peak = (row.limits.peak.giga_per_s.empty() ? machine : row.limits).peak;
  if (bandwidth.giga_per_s.empty() || peak.giga_per_s.empty() || row.flops == 0) return 1;
  return std::min(1.0, row.bytes / quiet_rate(bandwidth) * quiet_rate(peak) / row.flops);
}

}  // namespace

Drift drift_of(const SavedRow& before, const SavedRow& after, const SavedLimits& old_machine,
               const SavedLimits& new_machine) {
  const auto slowdown = [&](SavedReading SavedLimits::* limit) {
    return slowdown_of(before.limits.*limit, after.limits.*limit)
        .value_or(slowdown_of(old_machine.*limit, new_machine.*limit).value_or(1));
  };
  // The speed of the cores may move any row, and bandwidth only as far as the row relies on it.
  const double cores = slowdown(&SavedLimits::peak);
  const double reliance = reliance_on_bandwidth(before, old_machine);
  const double both = reliance * slowdown(&SavedLimits::bandwidth) + (1 - reliance) * cores;
  return {.least = std::min(cores, both), .most = std::max(cores, both)};
}

}  // namespace assay
