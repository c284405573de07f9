#include "measure/compare/judgement.hpp"

#include <algorithm>
#include <cmath>

#include "measure/timing.hpp"

namespace assay {
namespace {

// bench/compare_trial.py measures what a change to these does.

// Neighbouring samples share their bursts, so this many count as one draw.
constexpr double kSamplesPerDraw = 5;
// The reach of the quantile's confidence interval, in standard deviations of its rank.
constexpr double kDeviations = 1;
// What two processes differ by, and no one run's samples show: the placement of pages and of threads.
constexpr double kNoiseBetweenRuns = 0.03;

struct Interval {
  double low = 0;
  double estimate = 0;
  double high = 0;
};

// The number of draws below a quantile is binomial, whatever the distribution of the times.
Interval quiet_time(const std::vector<double>& samples_us) {
  const double draws = static_cast<double>(samples_us.size()) / kSamplesPerDraw;
  const double reach = kDeviations * std::sqrt(kQuietQuantile * (1 - kQuietQuantile) / draws);
  const auto at = [&](double fraction) { return quantile(samples_us, std::clamp(fraction, 0.0, 1.0)); };
  return {at(kQuietQuantile - reach), at(kQuietQuantile), at(kQuietQuantile + reach)};
}

}  // namespace

Judgement judge(const std::vector<double>& old_samples_us, const std::vector<double>& new_samples_us,
                Drift drift, double threshold) {
  const Interval before = quiet_time(old_samples_us);
  const Interval after = quiet_time(new_samples_us);

  // From here on ratios are of the slower run over the faster one.
  const bool rose = after.estimate >= before.estimate;
  const Interval& slow = rose ? after : before;
  const Interval& fast = rose ? before : after;
  const double measured = slow.estimate / fast.estimate;
  const double certain = slow.low / fast.high / (1 + kNoiseBetweenRuns);
  // Probes are noisy too, so they may excuse a change but never make one.
  const double excuse = std::max(1.0, rose ? drift.most : 1 / drift.least);

  Change change = Change::same;
  if (certain > 1 + threshold) change = rose ? Change::slower_machine : Change::faster_machine;
  if (certain / excuse > 1 + threshold) change = rose ? Change::slower : Change::faster;
  return {.old_us = before.estimate,
          .new_us = after.estimate,
          .noise = measured / certain - 1,
          .machine_slowdown = rose ? drift.most : drift.least,
          .change = change};
}

}  // namespace assay
