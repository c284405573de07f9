#pragma once

#include <vector>

namespace assay {

inline constexpr double kDefaultSlowdownThreshold = 0.08;
// The quantile that stands for a row. Noise only adds time, bursts of it may cover most of a run, and the
// very best sample may be luck.
inline constexpr double kQuietQuantile = 0.1;

// The range of new time over old time that a change of the machine's limits could explain.
struct Drift {
  double least = 1;
  double most = 1;
};

enum class Change {
  same,
  slower,
  faster,
  slower_machine,  // Slower as measured, by no more than the limits explain.
  faster_machine,
  too_short,  // Changed as measured, by less than the clock can tell.
};

struct Judgement {
  double old_us = 0;  // The quiet quantile of the samples.
  double new_us = 0;
  double noise = 0;             // The fraction by which chance may have moved the ratio away from 1.
  double machine_slowdown = 1;  // The end of the drift that lies the way that the row moved.
  Change change = Change::same;

  double slowdown() const { return new_us / old_us; }
};

// Whether one row changed between two runs. Each has at least one sample, and all are above zero.
Judgement judge(const std::vector<double>& old_samples_us, const std::vector<double>& new_samples_us,
                Drift drift, double threshold);

}  // namespace assay
