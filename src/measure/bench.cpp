#include "measure/bench.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace assay {
namespace {

void require_runs(std::string_view option, std::optional<int> runs, int least) {
  if (runs && (*runs < least || *runs > kMaxBenchRuns))
    fail("{}: found {}. Give a number from {} to {}.", option, *runs, least, kMaxBenchRuns);
}

BenchSettings validated(BenchSettings settings) {
  validate(settings);
  return settings;
}

// The readings of one limit during one row.
class Gauge {
 public:
  Gauge(Limits& limits, Limit limit) : limits_(&limits), limit_(limit) {}

  void read() {
    if (limits_->has(limit_)) readings_.push_back(limits_->read(limit_));
  }
  std::optional<Reading> median() const {
    if (readings_.empty()) return std::nullopt;
    return Reading{limit_, quantile(readings_, 0.5)};
  }

 private:
  Limits* limits_;
  Limit limit_;
  std::vector<double> readings_;
};

}  // namespace

void validate(const BenchSettings& settings) {
  require_runs("--warmup", settings.warmups, 0);
  require_runs("--iterations", settings.iterations, 1);
}

Bench::Bench(Backend& backend, BenchSettings settings, Instruments instruments)
    : backend_(&backend),
      settings_(validated(std::move(settings))),
      instruments_(std::move(instruments)),
      limits_(backend, instruments_) {}

void Bench::require_match(std::span<const std::string> names) const {
  if (std::ranges::any_of(names, [&](const std::string& name) { return wants(name); })) return;
  std::string list;
  for (const std::string& name : names) list += fmt::format("{}\"{}\"", list.empty() ? "" : ", ", name);
  fail("--filter: found \"{}\", which matches no row. Give a part of one of {}.", settings_.filter, list);
}

void Bench::announce(std::string_view activity) const {
  if (settings_.progress) settings_.progress(activity);
}

Row Bench::measure(const Task& task, const Repeats& defaults) {
  announce(task.name);
  for (int run = 0; run < settings_.warmups.value_or(defaults.warmups); ++run) task.warm_up();

  std::vector<double> samples_us;
  double total_us = 0;
  const auto has_enough = [&] {
    const int64_t taken = std::ssize(samples_us);
    if (settings_.iterations) return taken == *settings_.iterations;
    return taken == defaults.iterations ||
           (taken >= defaults.least_iterations && total_us >= defaults.patience_s * 1e6);
  };

  Gauge bandwidth(limits_, limits_.bandwidth_for(task.working_set_bytes));
  Gauge peak(limits_, limits_.peak_for(task.activations));
  while (true) {
    bandwidth.read();
    peak.read();
    if (has_enough()) break;
    total_us += samples_us.emplace_back(task.sample_us());
  }
  return {.name = task.name,
          .device = backend_->info().device,
          .timing = summarize(std::move(samples_us)),
          .bandwidth = bandwidth.median(),
          .peak = peak.median()};
}

Machine Bench::machine() {
  return {backend_->info(), limits_.highest(Limit::memory_bandwidth), limits_.highest(Limit::f32_peak)};
}

}  // namespace assay
