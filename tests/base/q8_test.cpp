#include "base/q8.hpp"

#include <cmath>
#include <limits>
#include <vector>

#include "support/expect.hpp"

namespace assay {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsNan;

struct Q8Block {
  explicit Q8Block(const std::vector<float>& values)
      : codes(values.size(), 99), scale(encode_q8_block(values, codes.data())) {}

  std::vector<int8_t> codes;
  float scale;
};

TEST(Q8, ScalesByTheLargestMagnitudeAndRoundsTiesToEven) {
  const Q8Block block({-254, 1, 3, 5, -5, 1.01F, 253, 0});
  EXPECT_EQ(block.scale, 2);
  EXPECT_THAT(block.codes, ElementsAre(-127, 0, 2, 2, -2, 1, 126, 0));
}

TEST(Q8, GivesTheLargestMagnitudeTheLargestCodeAtEverySize) {
  for (int exponent = -120; exponent <= 127; ++exponent) {
    for (const float fraction : {1.0F, 1.3F, 0x1.fffffep0F}) {
      const float largest = std::ldexp(fraction, exponent);
      EXPECT_THAT(Q8Block({largest, -largest}).codes, ElementsAre(127, -127)) << largest;
    }
  }
}

TEST(Q8, ABlockOfZerosOrOfNegligibleValuesHasCodesOfZero) {
  for (const float value : {0.0F, 1e-45F, std::nextafter(kQ8Negligible, 0.0F)}) {
    const Q8Block block({value, -value});
    EXPECT_THAT(block.codes, Each(0));
    EXPECT_TRUE(std::isfinite(block.scale));
  }
}

TEST(Q8, AValueThatIsNotFiniteSpoilsItsOwnBlockAlone) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  for (const float poison : {kNan, -kNan, -std::numeric_limits<float>::infinity()}) {
    EXPECT_THAT(Q8Block({1, poison, 2}).codes, Each(0));
    std::vector<float> row(kQ8Block + 2, 127);
    row[5] = poison;
    round_to_q8(row);
    EXPECT_THAT(std::vector(row.begin(), row.end() - 2), Each(IsNan()));
    EXPECT_THAT(std::vector(row.end() - 2, row.end()), Each(127));
  }
}

TEST(Q8, EachBlockOfARowHasItsOwnScale) {
  std::vector<float> row(kQ8Block + 2, 3);
  row[0] = 508;
  row[kQ8Block] = 63.5F;
  round_to_q8(row);
  EXPECT_THAT(std::vector(row.end() - 3, row.end()), ElementsAre(4, 63.5F, 3));
}

}  // namespace
}  // namespace assay
