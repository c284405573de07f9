#include "graph/fusion.hpp"
#include "measure/model_suite.hpp"
#include "measure/profile/markup.hpp"
#include "measure/profile/profiler.hpp"
#include "measure/recording_device.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

using namespace std::chrono_literals;
using test::refuses;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Portion named(const std::vector<Portion>& portions, std::string_view name) {
  const auto found = std::ranges::find(portions, name, &Portion::name);
  if (found == portions.end()) fail("no row is named {}", name);
  return *found;
}

// A matmul takes 100 us, attention 30 and any other launch 1. Bandwidth and peak are both 1000 a microsecond.
class Profiler : public testing::Test {
 protected:
  Profiler() {
    device.probe_us = {{Limit::memory_bandwidth, {1000}}, {Limit::f32_peak, {1000}}};
    device.launch_us = [](const Launch& launch) {
      return launch.kernel == "matmul" ? 100 : launch.kernel == "paged_attention" ? 30 : 1;
    };
    device.read_us = 7;
    instruments.now = [this] { return device.now += clock_cost; };
  }

  Profile run(const ProfileSizes& sizes, const EngineOptions& options = {}) {
    Bench bench(device, settings, instruments);
    return run_profiler(bench, test::one_layer_model(), options, sizes);
  }

  test::RecordingDevice device;
  Instruments instruments = device.instruments();
  std::chrono::nanoseconds clock_cost{};
  BenchSettings settings{.iterations = 2};
};

TEST_F(Profiler, EachRowGetsItsOwnTimeAndTheRowsFillTheWallClock) {
  const PhaseProfile decode = run({.prompt = 0, .generate = 5, .batch = 2}).phases.at(0);
  EXPECT_THAT(named(decode.rows(), "mlp matmul").timing.samples_us, ElementsAre(5 * 300, 5 * 300));
  EXPECT_EQ(named(decode.rows(), "mlp matmul").launches, 5 * 3);
  EXPECT_EQ(named(decode.by_op(), "matmul").us(), 5 * 800);
  EXPECT_EQ(named(decode.by_op(), "paged_attention").us(), 5 * 30);
  EXPECT_EQ(named(decode.by_op(), kPrepareOp).us(), 5 * 2);
  EXPECT_EQ(named(decode.by_op(), kSampleOp).us(), 5 * 7);
  EXPECT_EQ(decode.rows().front().name, "attn_qkv matmul");  // A tie with the MLP, which the name breaks.
  for (const auto& portions : {decode.rows(), decode.by_op(), decode.by_role(), decode.by_layer()}) {
    double sum_us = 0;
    for (const Portion& portion : portions) sum_us += portion.us();
    EXPECT_EQ(sum_us, decode.wall.timing.mean_us);
  }
  EXPECT_EQ(decode.overhead.measured, 0);
}

TEST_F(Profiler, LaunchesThatAChunkSkipsAreNotCounted) {
  const PhaseProfile prefill = run({.prompt = 20, .generate = 0}, {.prefill_chunk = 8}).phases.at(0);
  EXPECT_EQ(prefill.steps.size(), 3);
  EXPECT_EQ(named(prefill.rows(), "attention kv_write").launches, 3);
  EXPECT_EQ(named(prefill.rows(), "head matmul").launches, 1);
  EXPECT_EQ(named(prefill.rows(), "head matmul").us(), 100);
}

TEST_F(Profiler, TimeBetweenStepsIsInTheWallClockAlone) {
  clock_cost = 1us;
  const PhaseProfile decode = run({.prompt = 0, .generate = 4}).phases.at(0);
  // Each pass has a reading between its steps, and one at each end.
  EXPECT_EQ(decode.wall.timing.mean_us - decode.total().us(), 2 * (4 + 1));
}

TEST_F(Profiler, OverheadIsOneReadingALaunchAndIsFoundUnderDrift) {
  clock_cost = 1us;
  const PhaseProfile steady = run({.prompt = 0, .generate = 8}).phases.at(0);
  const double readings = static_cast<double>(steady.launches.size()) + 1;
  const double profiled_us = steady.total().us() / 8;
  EXPECT_NEAR(steady.overhead.measured, readings / (profiled_us - readings), 1e-12);
  EXPECT_EQ(steady.overhead.pairs, 2 * 8);
  EXPECT_EQ(steady.overhead.noise, 0);
  EXPECT_NEAR(steady.overhead.clock, steady.share_of(8 * readings), 1e-12);

  // The machine slows down without end, and the clock is free.
  clock_cost = 0us;
  device.launch_us = [this](const Launch& /*launch*/) { return static_cast<int>(device.computed_tokens); };
  EXPECT_NEAR(run({.prompt = 0, .generate = 8}).phases.at(0).overhead.measured, 0, 0.005);
}

TEST_F(Profiler, CostsAreThoseOfTheModelSuiteAndAttentionGrowsWithEachStep) {
  const Profile profile = run({.prompt = 10, .generate = 3, .depth = 40}, {.prefill_chunk = 64});
  Bench bench(device, settings, instruments);
  const Report report =
      run_model_suite(bench, test::one_layer_model(), {.prefill_chunk = 64}, {{10}, {3}, {40}, {1}});
  for (size_t i = 0; i < 2; ++i) {
    EXPECT_EQ(profile.phases.at(i).wall.name, report.rows[i].name);
    EXPECT_EQ(profile.phases[i].total().cost.bytes, report.rows[i].cost.bytes);
    EXPECT_EQ(profile.phases[i].total().cost.flops, report.rows[i].cost.flops);
  }
  EXPECT_EQ(named(profile.phases[1].by_op(), "paged_attention").cost.flops, 4 * 8 * (42 + 43 + 44));
}

TEST_F(Profiler, TheWholeStepChoosesTheBandwidthOfWeights) {
  device.probe_us[Limit::l2_bandwidth] = {10};
  instruments.caches = {.l2_bytes = 400};
  const PhaseProfile decode = run({.prompt = 0, .generate = 1}).phases.at(0);
  const Portion head = named(decode.rows(), "head matmul");
  ASSERT_LT(head.cost.bytes, 2 * 400);
  EXPECT_EQ(head.binding_limit(), Limit::memory_bandwidth);
  EXPECT_DOUBLE_EQ(head.least_us(), static_cast<double>(head.cost.bytes) / 1000);
  EXPECT_EQ(named(decode.rows(), "mlp add").bandwidth->limit, Limit::l2_bandwidth);
}

TEST_F(Profiler, LossesLeadWithTheSlowLaunch) {
  device.launch_us = [](const Launch& launch) { return launch.kernel == "kv_write" ? 500 : 1; };
  EXPECT_EQ(run({.prompt = 0, .generate = 2}).phases.at(0).losses().at(0).name, "attention kv_write");
  device.probe_us.clear();
  EXPECT_TRUE(run({.prompt = 0, .generate = 2}).phases.at(0).losses().empty());
}

TEST_F(Profiler, CutsDefaultsToTheContextAndRefusesGivenSizesBeforeItLoads) {
  EXPECT_TRUE(refuses([&] { run({.prompt = 200}); }, {"prefill 200", "--prompt"}));
  EXPECT_TRUE(refuses([&] { run({.depth = 200}); }, {"depth 200", "--depth"}));
  EXPECT_TRUE(refuses([&] { run({.prompt = 0, .generate = 0}); }, {"nothing to measure"}));
  EXPECT_EQ(device.loads, 0);

  const Profile profile = run({.depth = 8, .batch = 2}, {.context = 20});
  EXPECT_EQ(profile.phases.at(0).wall.name, "prefill 11 depth 8 batch 1");
  EXPECT_EQ(profile.phases.at(1).wall.name, "decode 10 depth 8 batch 2");
  EXPECT_THAT(profile.report.notes, ElementsAre(HasSubstr("context of 20"), HasSubstr("context of 20")));
}

TEST_F(Profiler, ThePageKeepsNamesAsText) {
  Profile profile = run({.prompt = 4, .generate = 2});
  const std::string hostile = "<script>\"'&";
  profile.model_name = profile.report.machine.device.hardware = profile.report.model->family = hostile;
  profile.report.notes = {hostile};
  for (Portion& launch : profile.phases[0].launches) launch.op = launch.role = hostile;
  const std::string page = format_profile_html(profile);
  EXPECT_THAT(page, HasSubstr("<h1>&#60;script&#62;&#34;&#39;&#38;</h1>"));
  EXPECT_THAT(page, Not(HasSubstr("<script")));
  EXPECT_EQ(escape_markup("a\x1B\xFF"), "a\uFFFD\uFFFD");
}

TEST(Recorder, KeepsMarksOfWholeStepsUpToItsBound) {
  test::FakeDevice device;
  const Instruments instruments = device.instruments();
  Graph graph;
  graph.mark_output(graph.softmax(graph.scale(graph.input("x", {DType::f32, {4}}), 2)));
  const auto program = device.compile(graph, {});
  Recorder recorder(program->launches(), instruments, 8, 5);
  recorder.begin_pass(true);
  for (int step = 0; step < 8; ++step) {
    program->run({}, recorder.begin_step());
    recorder.end_step();
  }
  const Recording recording = std::move(recorder).finish();
  std::vector<size_t> marks(recording.steps.size());
  std::ranges::transform(recording.steps, marks.begin(), &StepRecord::marks);
  EXPECT_THAT(marks, ElementsAre(2, 0, 2, 0, 0, 0, 0, 0));
}

// The ranks of the 95% interval of a median of 100 are the 40th and the 61st.
TEST(Overhead, NoiseIsTheConfidenceIntervalOfTheMedian) {
  std::vector<double> ratios(100);
  for (int i = 0; i < 100; ++i) ratios[i] = 100 - i;
  EXPECT_EQ(summarize_overhead(ratios).noise, 10.5);
  EXPECT_EQ(summarize_overhead({1, 2, 3, 4, 5}).noise, std::nullopt);
}

TEST(Breakdown, APeakIsThatOfTheKernelsArithmetic) {
  const auto peak = [](DType rounding, const char* kernel) {
    return peak_of({.work = fused::Linear{.rounding = rounding}, .kernel = kernel});
  };
  EXPECT_THAT((std::vector{peak(DType::q8, "matmul_int8xq4"), peak(DType::q8, "experts_int8xq8")}),
              Each(Limit::int8_peak));
  EXPECT_EQ(peak(DType::bf16, "matmul_bf16xbf16"), Limit::bf16_peak);
  EXPECT_THAT((std::vector{peak(DType::bf16, "matmul_f32xbf16"), peak(DType::q8, "matmul_f32xf16")}),
              Each(Limit::f32_peak));
}

TEST(FusionHints, NeedAnOutputThatOnlyTheNextLaunchReads) {
  Graph graph;
  const Value once = graph.scale(graph.input("x", {DType::f32, Shape(Symbol::tokens, {10})}), 2);
  const Value twice = graph.softmax(once);
  const Value wanted = graph.add(twice, graph.scale(twice, 3));
  graph.mark_output(wanted);
  graph.mark_output(graph.row_sum(wanted));
  const std::vector<std::string> names{"a", "b", "c", "d", "e"};
  const std::vector<Workload> steps{{{.tokens = 5}}, {{.tokens = 0}}, {{.tokens = 1}}};
  const auto bytes_per_s = [](int64_t bytes) { return bytes <= 40 ? 8e6 : 1e6; };

  const auto hints = find_fusion_hints(graph, fuse(graph, {}), names, steps, {3.0, bytes_per_s});
  ASSERT_EQ(hints.size(), 2);
  EXPECT_EQ(hints[0].first + hints[0].second + hints[1].first + hints[1].second, "abcd");
  EXPECT_EQ(hints[0].bytes, 2 * 6 * 40);
  EXPECT_EQ(hints[0].barriers, 2);
  EXPECT_EQ(hints[0].saved_us, 2 * 3 + 400 + 10);
}

}  // namespace
}  // namespace assay
