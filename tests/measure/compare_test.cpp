#include <algorithm>
#include <random>

#include "measure/compare/comparison.hpp"
#include "measure/report.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

using Samples = std::vector<double>;

Samples steady(double us) {
  Samples samples(50, us);
  return samples;
}

Change change(const Samples& before, const Samples& after, Drift drift = {}) {
  return judge(before, after, drift, kDefaultSlowdownThreshold).change;
}

TEST(Judgement, TellsSlowerFromFasterAndFromTheSame) {
  EXPECT_EQ(change(steady(100), steady(130)), Change::slower);
  EXPECT_EQ(change(steady(130), steady(100)), Change::faster);
  EXPECT_EQ(change(steady(100), steady(105)), Change::same);
  EXPECT_EQ(judge(steady(100), steady(130), {}, 0.5).change, Change::same);
}

TEST(Judgement, ABurstOverMostOfARunIsNoSlowdown) {
  Samples burst = steady(100);
  std::fill(burst.begin() + 3, burst.end(), 300);
  EXPECT_EQ(change(steady(100), burst), Change::same);
}

TEST(Judgement, ABurstInTheOldRunHidesNoSlowdown) {
  Samples burst = steady(100);
  std::fill(burst.begin() + 15, burst.end(), 300);
  EXPECT_EQ(change(burst, steady(130)), Change::slower);
}

TEST(Judgement, OneLuckyStretchInTheOldRunConvictsNothing) {
  Samples lucky = steady(130);
  std::fill_n(lucky.begin(), 7, 100);
  EXPECT_EQ(change(lucky, steady(130)), Change::same);
}

TEST(Judgement, ASlowerMachineExcusesOnlyItsOwnPart) {
  EXPECT_EQ(change(steady(100), steady(130), {1.25, 1.25}), Change::slower_machine);
  EXPECT_EQ(change(steady(100), steady(165), {1.25, 1.25}), Change::slower);
}

TEST(Judgement, AFasterProbeAloneNeverConvicts) {
  EXPECT_EQ(change(steady(100), steady(104), {0.5, 0.5}), Change::same);
  EXPECT_EQ(change(steady(130), steady(100), {0.75, 0.75}), Change::faster_machine);
}

SavedRun run_of(double us, SavedLimits own, double bytes = 1000, double flops = 10) {
  return {.machine = {.limits = {{"", {30}}, {"", {200}}}},
          .rows = {{"row", "cpu", steady(us), bytes, flops, std::move(own)}}};
}

SavedLimits limits(Samples gb_s, double gflop_s = 200, std::string level = "l2 bandwidth") {
  return {{std::move(level), std::move(gb_s)}, {"f32 peak", {gflop_s}}};
}

TEST(Comparison, BandwidthExcusesOnlyRowsThatRelyOnIt) {
  EXPECT_TRUE(compare_runs(run_of(100, limits({150})), run_of(150, limits({100}))).passed());
  EXPECT_FALSE(
      compare_runs(run_of(100, limits({150}), 10, 1000), run_of(150, limits({100}), 10, 1000)).passed());
}

TEST(Comparison, SlowerCoresExcuseAnyRow) {
  EXPECT_TRUE(compare_runs(run_of(100, limits({150})), run_of(150, limits({150}, 130))).passed());
}

TEST(Comparison, TheMachinesLimitsStandInOnlyForMissingReadings) {
  SavedRun slow = run_of(150, {});
  slow.machine.limits.bandwidth.giga_per_s = {20};
  EXPECT_TRUE(compare_runs(run_of(100, limits({150})), slow).passed());
  slow.rows[0].limits = limits({150});
  EXPECT_FALSE(compare_runs(run_of(100, limits({150})), slow).passed());
}

TEST(Comparison, ReadingsOfDifferentCachesExcuseNothing) {
  EXPECT_FALSE(
      compare_runs(run_of(100, limits({150})), run_of(150, limits({30}, 200, "l3 bandwidth"))).passed());
}

TEST(Comparison, QuietSamplesGoWithTheQuietReadings) {
  const SavedRun before = run_of(100, limits({100, 100, 100, 150, 150}));
  EXPECT_TRUE(compare_runs(before, run_of(150, limits({100, 100, 100, 100, 100}))).passed());
  EXPECT_FALSE(compare_runs(before, run_of(150, limits({70, 70, 70, 150, 150}))).passed());
}

TEST(Comparison, RowsOfOneNameMatchInOrder) {
  SavedRun before = run_of(100, {});
  before.rows.push_back(run_of(500, {}).rows[0]);
  SavedRun after = before;
  after.rows.push_back(before.rows[0]);
  const Comparison comparison = compare_runs(before, after);
  EXPECT_EQ(comparison.count(Change::same), 2);
  EXPECT_EQ(comparison.added.size(), 1);
}

// A machine whose speed drifts by 25% between runs, with bursts of noise and probes that are off by up to 3%.
SavedRun simulated_run(std::mt19937& random, double kernel_us) {
  const auto uniform = [&](double low, double high) {
    return low + (high - low) * static_cast<double>(random()) / std::mt19937::max();
  };
  const double slowness = uniform(1, 1.25);
  SavedRun run;
  for (int row = 0; row < 16; ++row) {
    Samples samples = steady(kernel_us * slowness * uniform(1, 1.04));
    bool in_burst = false;
    for (double& us : samples) {
      if (uniform(0, 1) < (in_burst ? 0.15 : 0.07)) in_burst = !in_burst;
      us *= uniform(1, in_burst ? 2 : 1.03);
    }
    const SavedLimits read =
        limits({150 / slowness * uniform(0.97, 1.03)}, 200 / slowness * uniform(0.97, 1.03));
    run.rows.push_back({std::to_string(row), "cpu", samples, 1000, 10, read});
  }
  return run;
}

TEST(Comparison, IsQuietUnderSimulatedDriftAndStillCatchesMostSlowdowns) {
  constexpr int kPairs = 100;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is seeded.
  int quiet = 0;
  int64_t caught = 0;
  for (int pair = 0; pair < kPairs; ++pair) {
    const SavedRun before = simulated_run(random, 100);
    quiet += compare_runs(before, simulated_run(random, 100)).passed() ? 1 : 0;
    caught += compare_runs(before, simulated_run(random, 130)).count(Change::slower);
  }
  EXPECT_GE(quiet, kPairs * 19 / 20);
  // The rest ran on a machine that was faster by enough to hide the slowdown.
  EXPECT_GE(caught, kPairs * 16 * 8 / 10);
}

TEST(SavedRun, ReadsWhatTheBenchmarksWrite) {
  const Report report{.machine = {.device = {"cpu", "Some CPU", "avx2", 2}, .bytes_per_s = 32e9},
                      .rows = {{.name = "add",
                                .device = "cpu",
                                .timing = summarize({3, 2.5}),
                                .cost = {.bytes = 64, .flops = 8},
                                .bandwidth = Reading{Limit::l2_bandwidth, 150e9}}}};
  const SavedRun run = parse_saved_run(format_json(report), "run.json");
  EXPECT_EQ(run.machine.isa, "avx2");
  EXPECT_EQ(run.machine.limits.bandwidth.giga_per_s, Samples{32});
  EXPECT_TRUE(run.machine.limits.peak.giga_per_s.empty());
  ASSERT_EQ(run.rows.size(), 1);
  EXPECT_EQ(run.rows[0].samples_us, (Samples{3, 2.5}));
  EXPECT_EQ(run.rows[0].bytes, 64);
  EXPECT_EQ(run.rows[0].limits.bandwidth.limit, "l2 bandwidth");
  EXPECT_EQ(run.rows[0].limits.bandwidth.giga_per_s, Samples{150});
}

}  // namespace
}  // namespace assay
