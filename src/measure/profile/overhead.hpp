#pragma once

#include <optional>
#include <vector>

#include "measure/profile/recorder.hpp"

namespace assay {

// How much longer a profiled step takes, as a fraction.
struct Overhead {
  double measured = 0;          // The median over pairs of a profiled and an unprofiled step.
  std::optional<double> noise;  // The median's 95% confidence interval lies within this of it. Needs 6 pairs.
  int64_t pairs = 0;
  double clock = 0;  // What the readings of the clock alone come to.
};

// Profiled over unprofiled time, for each pair of like steps that ran closest together: neighbours in a
// decode, and the same step of the two passes in a prefill, whose chunks differ.
std::vector<double> pair_ratios(const std::vector<StepRecord>& steps, Phase phase);

// There is at least one ratio. Leaves `clock` unset.
Overhead summarize_overhead(std::vector<double> ratios);

double clock_reading_us(const Instruments& instruments);

}  // namespace assay
