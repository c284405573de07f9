#include "measure/profile/overhead.hpp"

#include <algorithm>
#include <cmath>

#include "measure/timing.hpp"

namespace assay {
namespace {

// With fewer, the median lies outside all the values more than 5% of the time.
constexpr int64_t kLeastPairsForNoise = 6;

double ratio_of(const StepRecord& a, const StepRecord& b) {
  const auto us = [](const StepRecord& step) {
    return to_us(std::max(step.duration(), std::chrono::nanoseconds(1)));
  };
  return a.profiled ? us(a) / us(b) : us(b) / us(a);
}

}  // namespace

std::vector<double> pair_ratios(const std::vector<StepRecord>& steps, Phase phase) {
  const size_t pass = steps.size() / 2;
  std::vector<double> ratios;
  if (phase == Phase::prefill || pass == 1) {
    for (size_t i = 0; i < pass; ++i) ratios.push_back(ratio_of(steps[i], steps[pass + i]));
    return ratios;
  }
  for (const size_t start : {size_t{0}, pass}) {
    for (size_t i = start; i + 1 < start + pass; i += 2) ratios.push_back(ratio_of(steps[i], steps[i + 1]));
  }
  return ratios;
}

Overhead summarize_overhead(std::vector<double> ratios) {
  const double median = quantile(ratios, 0.5);
  Overhead overhead{.measured = median - 1, .pairs = std::ssize(ratios)};
  if (overhead.pairs < kLeastPairsForNoise) return overhead;

  // The count of values under the true median is binomial, whatever their distribution.
  std::ranges::sort(ratios);
  const auto count = static_cast<double>(ratios.size());
  const auto outside = static_cast<size_t>(std::max(0.0, (count - 1) / 2 - 0.98 * std::sqrt(count)));
  overhead.noise = std::max(median - ratios[outside], ratios[ratios.size() - 1 - outside] - median);
  return overhead;
}

double clock_reading_us(const Instruments& instruments) {
  constexpr int kReadings = 100;
  constexpr int kRuns = 9;
  std::vector<double> runs_us(kRuns);
  for (double& run_us : runs_us) {
    run_us = instruments.time_us([&] {
      for (int i = 1; i < kReadings; ++i) instruments.now();
    });
  }
  return quantile(runs_us, 0.5) / kReadings;
}

}  // namespace assay
