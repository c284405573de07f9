#include "measure/compare/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "formats/untrusted_text.hpp"
#include "measure/compare/machine_drift.hpp"

namespace assay {
namespace {

constexpr size_t kLeastSamplesForNoise = 3;
constexpr double kBlindingNoise = 0.25;
// Reading the clock, and a few cache misses that other work caused, move one timed span by this much.
constexpr double kSpanNoiseUs = 1;

std::vector<std::string> differences(const SavedRun& old_run, const SavedRun& new_run) {
  std::vector<std::string> warnings;
  const auto note = [&](std::string_view key, const auto& before, const auto& after) {
    if (before == after) return;
    warnings.push_back(fmt::format("The machines differ: {} was \"{}\" and is \"{}\".", key,
                                   excerpt(fmt::format("{}", before)), excerpt(fmt::format("{}", after))));
  };
  note("cpu", old_run.machine.cpu, new_run.machine.cpu);
  note("isa", old_run.machine.isa, new_run.machine.isa);
  note("threads", old_run.machine.threads, new_run.machine.threads);
  return warnings;
}

[[noreturn]] void refuse_unrelated(const SavedRun& old_run, const SavedRun& new_run) {
  const auto describe = [](const SavedRun& run) {
    if (run.rows.empty()) return run.file + " is empty";
    const SavedRow& row = run.rows.front();
    return fmt::format("{} starts with \"{}\" on {}", run.file, excerpt(row.name), excerpt(row.device));
  };
  fail("The runs have no row in common: {}, and {}. Give two runs of one suite on one device.",
       describe(old_run), describe(new_run));
}

Judgement judge_row(const SavedRow& before, const SavedRow& after, Drift drift, double threshold) {
  Judgement judgement = judge(before.samples_us, after.samples_us, drift, threshold);
  const double least_us = kSpanNoiseUs * std::max(before.spans, after.spans);
  if (judgement.change != Change::same && std::abs(judgement.new_us - judgement.old_us) < least_us)
    judgement.change = Change::too_short;
  return judgement;
}

}  // namespace

int64_t Comparison::count(Change change) const {
  return std::ranges::count(rows, change, [](const ComparedRow& row) { return row.judgement.change; });
}

Comparison compare_runs(const SavedRun& old_run, const SavedRun& new_run, double threshold) {
  if (!std::isfinite(threshold) || threshold < 0)
    fail("--threshold: found {}. Give a fraction from 0 up, such as 0.1 for 10%.", threshold);

  Comparison comparison{.threshold = threshold, .warnings = differences(old_run, new_run)};
  std::multimap<RowId, const SavedRow*> unmatched;
  for (const SavedRow& row : new_run.rows) unmatched.emplace(RowId{row.name, row.device}, &row);

  int64_t thin_rows = 0;
  int64_t unlike_rows = 0;
  for (const SavedRow& before : old_run.rows) {
    const RowId id{before.name, before.device};
    const auto match = unmatched.lower_bound(id);
    if (match == unmatched.end() || match->first != id) {
      comparison.vanished.push_back(id);
      continue;
    }
    const SavedRow& after = *match->second;
    unmatched.erase(match);
    const Drift drift = drift_of(before, after, old_run.machine.limits, new_run.machine.limits);
    comparison.rows.push_back({id, judge_row(before, after, drift, threshold)});
    if (std::min(before.samples_us.size(), after.samples_us.size()) < kLeastSamplesForNoise) ++thin_rows;
    if (before.bytes != after.bytes || before.flops != after.flops) ++unlike_rows;
  }
  if (comparison.rows.empty()) refuse_unrelated(old_run, new_run);
  for (const auto& entry : unmatched) comparison.added.push_back(entry.first);

  if (unlike_rows > 0) {
    comparison.warnings.push_back(fmt::format(
        "The bytes or FLOPs differ, in {} of the rows. Check that both runs had the same model and options.",
        unlike_rows));
  }
  if (thin_rows > 0) {
    comparison.warnings.push_back(
        fmt::format("Fewer than {} samples say little about noise, in {} of the rows. Raise --iterations.",
                    kLeastSamplesForNoise, thin_rows));
  }
  const auto is_blind = [](const ComparedRow& row) { return row.judgement.noise > kBlindingNoise; };
  if (const auto blind_rows = std::ranges::count_if(comparison.rows, is_blind); blind_rows > 0) {
    comparison.warnings.push_back(
        fmt::format("Noise above {:g}% may hide a slowdown, in {} of the rows. Measure on a quieter machine.",
                    kBlindingNoise * 100, blind_rows));
  }
  if (threshold >= 1) {
    comparison.warnings.push_back(fmt::format(
        "--threshold is a fraction: {} lets a row take {} times as long.", threshold, 1 + threshold));
  }
  return comparison;
}

}  // namespace assay
