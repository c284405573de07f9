#include "suites/suites.hpp"

#include <cmath>

#include "measure/fake_device.hpp"
#include "suites/check.hpp"
#include "suites/runner.hpp"
#include "support/expect.hpp"

namespace assay::suites {
namespace {

using test::refuses;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;
using Floats = std::vector<float>;

constexpr BlockSizes kSmallBlock{.tokens = 20, .heads = 2, .head_dim = 8, .mlp = 24};

std::vector<std::string> names_of(const Report& report) {
  std::vector<std::string> names(report.rows.size());
  std::ranges::transform(report.rows, names.begin(), &Row::name);
  return names;
}

const Row& row_named(const Report& report, const std::string& name) {
  return report.rows.at(std::ranges::find(report.rows, name, &Row::name) - report.rows.begin());
}

// Graphs run on the CPU, and the limits are those of a fake. Each reading of the clock takes 5 ms.
class Suites : public testing::Test {
 protected:
  Suites() { probes.probe_us = {{Limit::f32_peak, {4}}, {Limit::int8_peak, {1}}}; }

  Report run(const std::string& filter, const std::function<Report(Bench&)>& suite) {
    Instruments instruments = probes.instruments();
    instruments.now = [this] { return probes.now += std::chrono::milliseconds(5); };
    Bench bench(probes, {.warmups = 0, .iterations = 3, .filter = filter}, instruments);
    return suite(bench);
  }
  Report block(const std::string& filter) {
    return run(filter, [&](Bench& bench) { return run_block(bench, cpu, kSmallBlock); });
  }

  test::FakeDevice probes;
  Device cpu{"cpu", 2};
};

TEST_F(Suites, BlockHasItsRowsAndAnEstimateThatAddsThemUp) {
  const Report report = block("");
  EXPECT_THAT(names_of(report),
              ElementsAre("layer_norm", "qkv", "qk^t", "softmax", "scores x v", "output projection", "fc1",
                          "gelu", "fc2", "residual add", "attention unfused", "attention fused",
                          "12 blocks estimated", "12 blocks measured"));
  EXPECT_EQ(row_named(report, "qk^t").cost.flops, 2 * 20 * 20 * 16);  // Both heads.
  const Row& estimated = row_named(report, "12 blocks estimated");
  EXPECT_EQ(estimated.cost.flops, row_named(report, "12 blocks measured").cost.flops);
  EXPECT_DOUBLE_EQ(estimated.timing.median_us, 12 * 10 * 5000);
  EXPECT_THAT(report.notes, ElementsAre(HasSubstr("beyond its inputs and output")));
}

TEST_F(Suites, AnEstimateAloneHidesTheRowsThatItNeeds) {
  const Report report = block("estimated");
  EXPECT_THAT(names_of(report), ElementsAre("12 blocks estimated"));
  EXPECT_THAT(report.notes, IsEmpty());
}

TEST_F(Suites, HeadRunsEachEncodingWithItsOwnArithmetic) {
  const Report report = run("", [&](Bench& bench) {
    return run_random_head(bench, cpu, {.hidden = 64, .vocabulary = 200}, Activations::automatic);
  });
  EXPECT_THAT(names_of(report), ElementsAre("rms_norm", "argmax", "top-64", "projection bf16",
                                            "projection+argmax bf16", "projection+top-64 bf16",
                                            "projection q8", "projection+argmax q8", "projection+top-64 q8",
                                            "projection q4", "projection+argmax q4", "projection+top-64 q4"));
  EXPECT_EQ(row_named(report, "projection bf16").peak->limit, Limit::f32_peak);
  const Row& quantized = row_named(report, "projection+argmax q4");
  EXPECT_EQ(quantized.peak->limit, Limit::int8_peak);
  EXPECT_EQ(quantized.cost.bytes, 200 * (32 + 4) + 64 * 4 + 4);
}

TEST_F(Suites, AFilterBuildsNoRowThatItExcludes) {
  const HeadSizes beyond_any_memory{.hidden = 1 << 10, .vocabulary = int64_t{1} << 30};
  const auto head = [&](Bench& bench) {
    return run_random_head(bench, cpu, beyond_any_memory, Activations::f32);
  };
  EXPECT_THAT(names_of(run("rms_norm", head)), ElementsAre("rms_norm"));
  EXPECT_TRUE(refuses([&] { run("projection bf16", head); }, {"memory"}));
}

TEST_F(Suites, ARowThatFailsItsCheckIsReportedAndNotTimed) {
  const auto softmax = [](Problem& p) { return p.graph.softmax(p.input("x", {2, 4})); };
  const auto wrong = [&](Problem& p) {
    p.own_check = [](const Session& session, Value output) {
      return compare(session.floats(output), Floats(8, 2));
    };
    return softmax(p);
  };
  const Report report = run("", [&](Bench& bench) {
    Runner runner(bench, cpu, {});
    runner.time_together({{"wrong", wrong}, {"right", softmax}});
    return runner.finish();
  });
  EXPECT_THAT(names_of(report), ElementsAre("right"));
  EXPECT_FALSE(report.passed());
  EXPECT_THAT(format_table(report), HasSubstr("wrong on cpu: FAILED: found 0."));
  EXPECT_THAT(format_json(report), HasSubstr(R"("passed":false)"));
}

TEST(Check, NoticesADeviceThatComputesSomethingElse) {
  for (const bool mixes_tokens : {false, true}) {
    Problem p;
    p.tokens = 40;
    p.mixes_tokens = mixes_tokens;
    const Value x = p.input("x", {kTokens, 8});
    const Value weight = p.weight("weight", 5, 8);
    p.output = p.graph.matmul(x, weight);
    Session session = p.compile(Device("cpu", 1), p.tokens);
    EXPECT_EQ(check_against_reference(p, session), std::nullopt);
    session.run();
    EXPECT_EQ(session.floats(p.output).size(), 40 * 5);

    session.randomize_parameter(weight, {.seed = 99});
    EXPECT_THAT(check_against_reference(p, session), Optional(HasSubstr("is expected")));
  }
}

TEST(Check, AllowsRoundingButNoNaN) {
  EXPECT_EQ(compare(Floats{1e-5F, 1}, Floats{0, 1}), std::nullopt);
  EXPECT_THAT(compare(Floats{1, 1e-3F}, Floats{1, 0}), Optional(HasSubstr("element 1")));
  EXPECT_THAT(compare(Floats{NAN}, Floats{1}), Optional(HasSubstr("nan")));
  EXPECT_THAT(compare(Floats{1}, Floats{1, 1}), Optional(HasSubstr("1 elements")));
}

TEST(Check, WinnersMustBeTheLargestAndInOrder) {
  const Floats x{1};
  const WideProjection projection{x, tensor_of(DType::f32, {4, 1}, Floats{2, 4, 1, 3})};
  const auto winners = [&](const std::vector<int32_t>& columns) { return projection.check_winners(columns); };
  EXPECT_EQ(winners({1, 3}), std::nullopt);
  EXPECT_THAT(winners({3, 1}), Optional(HasSubstr("3 ahead of column 1")));
  EXPECT_THAT(winners({1, 0}), Optional(HasSubstr("0 ahead of column 3")));
  EXPECT_THAT(winners({1, 1}), Optional(HasSubstr("twice")));
  EXPECT_THAT(winners({4}), Optional(HasSubstr("out of range")));
  EXPECT_EQ(projection.check_logits(Floats{2, 4, 1, 3}), std::nullopt);
  EXPECT_NE(projection.check_logits(Floats{2, 4, 1, 0}), std::nullopt);
}

TEST(MatmulShapes, AreThreePositiveSizes) {
  EXPECT_EQ(parse_matmul_shape("1x20X300"), (MatmulShape{1, 20, 300}));
  for (const char* text :
       {"", "1x2", "1x2x", "1x2x3x4", "0x1x1", "1x-2x3", "1xx3", "1x2x3 ", "1x2x3000000000"})
    EXPECT_TRUE(refuses([&] { parse_matmul_shape(text); }, {"--matmul", text, "MxKxN"}));
}

}  // namespace
}  // namespace assay::suites
