#include "measure/check_report.hpp"

#include <limits>

#include "base/json.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

using testing::AllOf;
using testing::HasSubstr;

CheckReport report_with(double error) {
  return {.device = {.device = "cpu", .hardware = "Some CPU"},
          .cases = {{"add/rows", {.worst_error = 0.25}},
                    {"rope/wide", {.worst_error = error, .detail = "row 3"}}}};
}

TEST(CheckReport, AnErrorAtItsTolerancePasses) {
  EXPECT_TRUE(report_with(1).passed());
  EXPECT_THAT(format_table(report_with(0.5)), AllOf(HasSubstr("2 of 2 cases passed"), HasSubstr("is 50.0%")));
}

TEST(CheckReport, OneFailureFailsTheWholeAndIsNamed) {
  const CheckReport report = report_with(1.5);
  EXPECT_FALSE(report.passed());
  EXPECT_THAT(format_table(report),
              AllOf(HasSubstr("FAILED rope/wide: row 3"), HasSubstr("1 of 2 cases passed")));
  EXPECT_EQ(to_json(report)["worst_error"], 1.5);
}

TEST(CheckReport, ARefusedCaseFailsWithNoFigure) {
  const Json json = to_json(report_with(std::numeric_limits<double>::infinity()));
  EXPECT_EQ(json["passed"], false);
  EXPECT_TRUE(json["cases"][1]["worst_error"].is_null());
}

}  // namespace
}  // namespace assay
