#include "measure/profile/recorder.hpp"

#include <utility>

namespace assay {

// The marks are sized, not reserved, so that their pages fault here and not in a step.
Recorder::Recorder(std::span<const Launch> launches, const Instruments& instruments, size_t most_steps,
                   size_t most_marks)
    : launches_(launches), instruments_(&instruments) {
  recording_.steps.reserve(2 * most_steps);
  recording_.launch_times.resize(launches.size());
  recording_.marks.resize(most_marks);
}

void Recorder::begin_pass(bool profile_first_step) {
  next_index_ = 0;
  profile_next_ = profile_first_step;
}

Observer* Recorder::begin_step() {
  step_ = {.index = next_index_++, .profiled = profile_next_, .first_mark = marks_used_};
  profile_next_ = !profile_next_;
  launched_ = false;
  keeps_marks_ = marks_used_ + launches_.size() <= recording_.marks.size();
  step_.begin = step_.launches_begin = step_.launches_end = instruments_->now();
  return step_.profiled ? this : nullptr;
}

void Recorder::before(const Launch& /*launch*/) {
  if (!std::exchange(launched_, true)) step_.launches_begin = step_.launches_end = instruments_->now();
}

void Recorder::after(const Launch& launch, Program& /*program*/) {
  const std::chrono::nanoseconds now = instruments_->now();
  const auto index = static_cast<int>(&launch - launches_.data());
  recording_.launch_times[index] += now - std::exchange(step_.launches_end, now);
  if (keeps_marks_) recording_.marks[marks_used_++] = {index, now};
}

void Recorder::end_step() {
  step_.end = instruments_->now();
  step_.marks = marks_used_ - step_.first_mark;
  recording_.steps.push_back(step_);
}

Recording Recorder::finish() && {
  recording_.marks.resize(marks_used_);
  return std::move(recording_);
}

}  // namespace assay
