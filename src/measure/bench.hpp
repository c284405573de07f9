#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "measure/limits.hpp"
#include "measure/report.hpp"

namespace assay {

inline constexpr int kMaxBenchRuns = 1'000'000;

// What the user chose for every suite.
struct BenchSettings {
  std::optional<int> warmups;
  std::optional<int> iterations;
  std::string filter;  // Keeps the rows whose name holds it.
  std::function<void(std::string_view)> progress;
};

// Throws an error that names the first setting that is out of range.
void validate(const BenchSettings& settings);

// How often a suite runs a row unless the user says.
struct Repeats {
  int warmups = 0;
  int iterations = 0;
  // A slow row stops early, once it has `least_iterations` samples that add up to `patience_s`.
  int least_iterations = iterations;
  double patience_s = 0;
};

// One row's work, where only a part of each run counts.
struct Task {
  std::string name;
  int64_t working_set_bytes = 0;
  DType activations = DType::f32;
  std::function<void()> warm_up;
  std::function<double()> sample_us;  // Runs once, and times the part that counts.
};

// One row's work, where a call is timed whole.
struct Job {
  std::string name;
  int64_t working_set_bytes = 0;
  DType activations = DType::f32;
  std::function<void()> call;
  std::function<void()> prepare = [] {};  // Runs before each sample, outside the clock.
};

// What the suites share: one device, its limits, and the way to time a row.
class Bench {
 public:
  Bench(Backend& backend, BenchSettings settings, Instruments instruments = {});

  Backend& backend() { return *backend_; }
  Limits& limits() { return limits_; }
  const BenchSettings& settings() const { return settings_; }
  const Instruments& instruments() const { return instruments_; }

  bool wants(std::string_view name) const { return name.find(settings_.filter) != std::string_view::npos; }
  // A filter that matches none of a suite's rows is an error that lists them.
  void require_match(std::span<const std::string> names) const;
  void announce(std::string_view activity) const;

  // The row lacks only its cost. Each of its limits is the median of readings before and after each sample.
  Row measure(const Task& task, const Repeats& defaults);
  // The same for jobs that may be short. They take turns, so that a burst of noise spoils only some samples
  // of each. A turn reads the job's limits, warms the caches again and takes a tenth of its samples.
  std::vector<Row> measure_in_rounds(std::span<const Job> jobs, const Repeats& defaults);
  Machine machine();

 private:
  Backend* backend_;
  BenchSettings settings_;
  Instruments instruments_;
  Limits limits_;
};

}  // namespace assay
