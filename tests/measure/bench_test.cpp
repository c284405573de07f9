#include "measure/bench.hpp"

#include <utility>

#include "base/json.hpp"
#include "measure/fake_device.hpp"
#include "measure/limits_suite.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

using test::FakeDevice;
using test::refuses;
using testing::ElementsAre;
using testing::HasSubstr;

// Expected values are from numpy.percentile.
TEST(Timing, MatchesNumPyAndKeepsTheOrderOfSamples) {
  const Timing timing = summarize({40, 10, 100, 20});
  EXPECT_DOUBLE_EQ(timing.median_us, 30);
  EXPECT_NEAR(timing.p95_us, 91, 1e-9);
  EXPECT_DOUBLE_EQ(timing.best_us, 10);
  EXPECT_DOUBLE_EQ(timing.mean_us, 42.5);
  EXPECT_THAT(timing.samples_us, ElementsAre(40, 10, 100, 20));
  EXPECT_DOUBLE_EQ(summarize({7}).p95_us, 7);
  EXPECT_TRUE(refuses([] { summarize({}); }, {"at least one sample"}));
}

class BenchTest : public testing::Test {
 protected:
  BenchTest() {
    device.probe_us = {{Limit::l2_bandwidth, {5}},
                       {Limit::l3_bandwidth, {10}},
                       {Limit::memory_bandwidth, {50, 25, 40}},
                       {Limit::f32_peak, {4}},
                       {Limit::launch, {2'000'000}}};
  }

  Bench bench(BenchSettings settings = {}) { return {device, std::move(settings), device.instruments()}; }

  Task task(double sample_us) {
    return {.name = "work",
            .working_set_bytes = 1 << 20,
            .warm_up = [this] { ++warmups; },
            .sample_us = [=] { return sample_us; }};
  }

  Job job(int call_us) {
    return {.name = "work", .call = [this, call_us] {
              ++calls;
              device.now += std::chrono::microseconds(call_us);
            }};
  }

  FakeDevice device;
  int calls = 0;
  int warmups = 0;
};

TEST_F(BenchTest, BandwidthIsThatOfTheLevelThatHoldsTheData) {
  const Limits limits(device, device.instruments());
  EXPECT_EQ(limits.bandwidth_for(200), Limit::l2_bandwidth);  // Each of two cores has its own.
  EXPECT_EQ(limits.bandwidth_for(201), Limit::l3_bandwidth);
  EXPECT_EQ(limits.bandwidth_for(10'001), Limit::memory_bandwidth);

  device.probe_us.erase(Limit::l3_bandwidth);
  EXPECT_EQ(bench().limits().bandwidth_for(201), Limit::memory_bandwidth);
}

TEST_F(BenchTest, Bf16PeakNeedsBothTheActivationsAndTheDevice) {
  EXPECT_EQ(bench().limits().peak_for(DType::bf16), Limit::f32_peak);
  device.probe_us[Limit::bf16_peak] = {2};
  EXPECT_EQ(bench().limits().peak_for(DType::bf16), Limit::bf16_peak);
  EXPECT_EQ(bench().limits().peak_for(DType::f32), Limit::f32_peak);
}

TEST_F(BenchTest, Int8ActivationsAreBoundByTheInt8Peak) {
  device.probe_us[Limit::int8_peak] = {1};
  EXPECT_EQ(bench().limits().peak_for(DType::q8), Limit::int8_peak);
}

TEST_F(BenchTest, AGlanceRunsOnlyTheFastestProbe) {
  Limits limits(device, device.instruments());
  EXPECT_DOUBLE_EQ(limits.glance(Limit::memory_bandwidth), 40e9);
  device.probe_us[Limit::memory_bandwidth] = {1, 100, 1};
  EXPECT_DOUBLE_EQ(limits.glance(Limit::memory_bandwidth), 10e9);
}

TEST_F(BenchTest, ATaskInCacheIsWarmedAgainAfterEachProbe) {
  Task small = task(100);
  small.working_set_bytes = 100;
  bench().measure(small, {.warmups = 1, .iterations = 4});
  EXPECT_EQ(warmups, 1 + 4);
}

TEST_F(BenchTest, JobsTakeTurnsAndNeverStartCold) {
  // A call takes ten times as long if anything else has moved the clock since the job's last one.
  std::string order;
  const auto cached = [&](char letter) {
    Job work = job(1000);
    work.call = [this, last = std::chrono::nanoseconds(-1)]() mutable {
      last = device.now += std::chrono::microseconds(last == device.now ? 100 : 1000);
    };
    work.prepare = [&order, letter] { order += letter; };
    return work;
  };
  const std::vector<Row> rows =
      bench().measure_in_rounds(std::vector{cached('a'), cached('b')}, {.iterations = 20});
  EXPECT_THAT(order, testing::MatchesRegex("aaabbb(aabb){9}"));
  for (const Row& row : rows) {
    EXPECT_EQ(row.timing.samples_us, std::vector<double>(20, 100));
    EXPECT_EQ(row.calls_per_sample, 1);
    EXPECT_EQ(row.peak->all_per_s, std::vector<double>(11, 250e9));
  }
}

TEST_F(BenchTest, ShortCallsAreBatched) {
  const Report report{.rows = bench().measure_in_rounds(std::vector{job(5), job(20)}, {.iterations = 3})};
  const Json rows = Json::parse(format_json(report))["rows"];
  EXPECT_EQ(rows[0]["calls_per_sample"], 40);
  EXPECT_EQ(rows[0]["samples_us"], Json::parse("[5.0, 5.0, 5.0]"));
  EXPECT_EQ(rows[0]["bandwidth_readings_gb_s"], Json::parse("[200.0, 200.0, 200.0, 200.0]"));
  EXPECT_FALSE(rows[1].contains("calls_per_sample"));
}

TEST_F(BenchTest, ALongJobRunsOutOfPatienceUnlessTheUserGaveCounts) {
  const Repeats repeats{.warmups = 3, .iterations = 5, .least_iterations = 2, .patience_s = 15};
  const std::vector jobs{job(20'000'000)};
  EXPECT_EQ(bench().measure_in_rounds(jobs, repeats)[0].timing.samples_us.size(), 2);
  EXPECT_EQ(std::exchange(calls, 0), 1 + 2);
  bench({.warmups = 2, .iterations = 13}).measure_in_rounds(jobs, repeats);
  EXPECT_EQ(calls, 2 + 13);
}

TEST_F(BenchTest, EachRowHasTheLimitsOfItsOwnTime) {
  Bench one = bench();
  const Row before = one.measure(task(100), {.iterations = 2});
  device.probe_us[Limit::memory_bandwidth] = {100, 100, 50};
  const Row after = one.measure(task(100), {.iterations = 2});
  EXPECT_DOUBLE_EQ(before.bandwidth->per_s, 40e9);
  EXPECT_DOUBLE_EQ(after.bandwidth->per_s, 20e9);
  EXPECT_DOUBLE_EQ(*one.machine().bytes_per_s, 40e9);
}

TEST_F(BenchTest, ShareComesFromTheLimitThatAsksForMoreTime) {
  Row row = bench().measure(task(100), {.iterations = 1});
  row.cost = {.bytes = 2'000'000, .flops = 1'000'000};
  EXPECT_DOUBLE_EQ(*row.limit_share(), 0.5);
  row.cost.flops = 20'000'000;
  EXPECT_DOUBLE_EQ(*row.limit_share(), 0.8);
  EXPECT_EQ(row.binding_limit()->limit, Limit::f32_peak);
}

TEST_F(BenchTest, ADeviceWithoutProbesHasNoShare) {
  device.probe_us.clear();
  EXPECT_EQ(bench().measure(task(100), {.iterations = 1}).limit_share(), std::nullopt);
}

TEST_F(BenchTest, SlowRowsStopEarlyUnlessTheUserGaveACount) {
  const Repeats repeats{.warmups = 1, .iterations = 10, .least_iterations = 3, .patience_s = 2};
  const auto samples = [&](double sample_us, BenchSettings settings = {}) {
    return bench(std::move(settings)).measure(task(sample_us), repeats).timing.samples_us.size();
  };
  EXPECT_EQ(samples(1e3), 10);
  EXPECT_EQ(samples(4e5), 5);
  EXPECT_EQ(samples(9e6), 3);
  EXPECT_EQ(warmups, 3);
  EXPECT_EQ(samples(9e6, {.warmups = 0, .iterations = 12}), 12);
  EXPECT_EQ(warmups, 3);
}

TEST_F(BenchTest, RefusesCountsOutOfRange) {
  EXPECT_TRUE(refuses([&] { bench({.iterations = 0}); }, {"--iterations", "found 0", "from 1"}));
  EXPECT_TRUE(refuses([&] { bench({.iterations = kMaxBenchRuns + 1}); }, {"--iterations", "to 1000000"}));
  EXPECT_TRUE(refuses([&] { bench({.warmups = -1}); }, {"--warmup", "found -1"}));
}

TEST_F(BenchTest, LimitsSuiteReportsTheFastestProbeOfEachLimitThatExists) {
  Bench one = bench({.iterations = 2});
  const Json report = Json::parse(format_json(run_limits_suite(one)));
  EXPECT_EQ(report["format"], 1);
  EXPECT_EQ(report["machine"], Json::parse(R"({"cpu": "Abacus", "isa": "beads", "threads": 2,
                                               "bandwidth_gb_s": 40.0, "peak_gflop_s": 250.0})"));
  ASSERT_EQ(report["rows"].size(), 5);
  EXPECT_EQ(report["rows"][2], Json::parse(R"({
      "name": "memory bandwidth", "device": "fake", "median_us": 25.0, "p95_us": 25.0, "best_us": 25.0,
      "mean_us": 25.0, "bytes": 1000000, "flops": 0, "limit_share": 1.0, "kernel": "way 1",
      "bandwidth": "memory bandwidth", "bandwidth_gb_s": 40.0, "samples_us": [25.0, 25.0]})"));
  EXPECT_EQ(report["rows"][4]["name"], "launch");
  EXPECT_EQ(report["rows"][4]["median_us"], 2.0);
  EXPECT_TRUE(report["rows"][4]["limit_share"].is_null());
}

TEST_F(BenchTest, TableAlignsItsColumnsAndDropsEmptyOnes) {
  Bench one = bench({.filter = "bandwidth"});
  EXPECT_EQ(format_table(run_limits_suite(one)),
            "Abacus, beads, 2 threads\n"
            "\n"
            "row               device   median      p95     best  share  limit      kernel\n"
            "l2 bandwidth      fake    5.00 us  5.00 us  5.00 us   100%  200 GB/s   way 0\n"
            "l3 bandwidth      fake    10.0 us  10.0 us  10.0 us   100%  100 GB/s   way 0\n"
            "memory bandwidth  fake    25.0 us  25.0 us  25.0 us   100%  40.0 GB/s  way 1\n");
}

TEST_F(BenchTest, LimitsSuiteRefusesToMeasureNothing) {
  Bench filtered = bench({.filter = "bf16"});
  EXPECT_TRUE(refuses([&] { run_limits_suite(filtered); }, {"--filter", "\"bf16\"", "\"f32 peak\""}));
  device.probe_us.clear();
  Bench bare = bench();
  EXPECT_TRUE(refuses([&] { run_limits_suite(bare); }, {"--device", "fake", "no limits"}));
}

TEST(Report, PutsDevicesSideBySide) {
  const Report fast{.machine = {{"fast", "Abacus", "", 2}},
                    .rows = {{.name = "a", .timing = summarize({2})}}};
  const Report slow{
      .machine = {{"slow", "Abacus", "", 1}},
      .rows = {{.name = "b", .timing = summarize({7})}, {.name = "a", .timing = summarize({30})}},
      .checks = {{"c", "slow"}}};
  EXPECT_EQ(format_side_by_side({fast, slow}),
            "fast: Abacus, 2 threads\n"
            "slow: Abacus, 1 thread\n"
            "\n"
            "row  fast median      p95  slow median      p95  fast speedup\n"
            "a        2.00 us  2.00 us      30.0 us  30.0 us         15.0x\n"
            "b                              7.00 us  7.00 us\n"
            "\n"
            "c on slow: passed\n");
}

TEST(Report, JoinsDevicesWithoutRepeatingNotes) {
  Report report{.rows = {{.name = "a", .timing = summarize({1})}}, .notes = {"same"}};
  report.append({.rows = {{.name = "b", .timing = summarize({2})}}, .notes = {"same", "other"}});
  EXPECT_EQ(report.rows.size(), 2);
  EXPECT_THAT(format_table(report), HasSubstr("\n\nsame\nother\n"));
}

}  // namespace
}  // namespace assay
