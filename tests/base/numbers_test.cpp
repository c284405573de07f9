#include <bit>
#include <cmath>
#include <limits>

#include "base/byte_size.hpp"
#include "base/dtype.hpp"
#include "base/portable_math.hpp"
#include "base/random.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif

constexpr float kInfinity = std::numeric_limits<float>::infinity();

uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }

TEST(F16, EveryValueWidensAsTheCompilersDoes) {
  for (uint32_t code = 0; code <= 0xFFFF; ++code) {
    const auto bits = static_cast<uint16_t>(code);
    const auto expected = static_cast<float>(std::bit_cast<Half>(bits));
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(f16_to_float(bits))) << code;
    } else {
      ASSERT_EQ(bits_of(f16_to_float(bits)), bits_of(expected)) << code;
    }
  }
}

// A float's top 20 bits reach past the bit that decides a tie. The rest count only as zero or not.
TEST(F16, EveryKindOfFloatNarrowsAsTheCompilersDoes) {
  for (uint32_t top = 0; top < 1U << 20; ++top) {
    for (const uint32_t rest : {0U, 1U, 0xFFFU}) {
      const auto value = std::bit_cast<float>(top << 12 | rest);
      const bool agrees = std::isnan(value)
                              ? std::isnan(round_to(DType::f16, value))
                              : float_to_f16(value) == std::bit_cast<uint16_t>(static_cast<Half>(value));
      if (!agrees) FAIL() << std::hex << bits_of(value);
    }
  }
}

TEST(Bf16, EveryKindOfFloatNarrowsToTheNearestWithTiesToEven) {
  for (uint32_t top = 0; top <= 0xFFFF; ++top) {
    for (const uint32_t rest : {0U, 1U, 0x7FFFU, 0x8000U, 0x8001U, 0xFFFFU}) {
      const auto value = std::bit_cast<float>(top << 16 | rest);
      if (std::isnan(value)) {
        ASSERT_TRUE(std::isnan(round_to(DType::bf16, value))) << top;
        continue;
      }
      // Eight significant bits, and none below 2^-133.
      const int last_bit = std::isnormal(value) ? std::ilogb(value) - 7 : -133;
      const double nearest = std::ldexp(std::nearbyint(std::ldexp(double{value}, -last_bit)), last_bit);
      ASSERT_EQ(bits_of(round_to(DType::bf16, value)), bits_of(static_cast<float>(nearest)))
          << top << " " << rest;
    }
  }
}

TEST(DTypes, PackAndUnpackAtAnyAddress) {
  const std::vector<float> values = {1, -2.5F, kInfinity, 0.1F};
  const std::vector<std::pair<DType, float>> tenths = {
      {DType::f32, 0.1F}, {DType::f16, 0.0999755859375F}, {DType::bf16, 0.10009765625F}};
  for (const auto& [dtype, tenth] : tenths) {
    std::vector<std::byte> packed(1 + 4 * size_of(dtype));
    std::vector<float> unpacked(4);
    narrow(dtype, values, &packed[1]);
    widen(dtype, &packed[1], unpacked);
    EXPECT_THAT(unpacked, testing::ElementsAre(1, -2.5F, kInfinity, tenth)) << name_of(dtype);
  }
}

constexpr int kSamples = 20000;
constexpr double kAccuracy = 1e-15;

double sample(int i, double low, double high) {
  return low + (high - low) * unit_interval(random_bits(1, i));
}

TEST(PortableMath, ExpMatchesLibm) {
  for (int i = 0; i < kSamples; ++i) {
    for (const double x : {sample(i, -708, 709.7), sample(i, -1, 1)}) {
      ASSERT_NEAR(portable::exp(x) / std::exp(x), 1, kAccuracy) << x;
    }
  }
}

TEST(PortableMath, LogMatchesLibm) {
  for (int i = 0; i < kSamples; ++i) {
    for (const double x :
         {std::exp(sample(i, -744, 709)), sample(i, 0.5, 2), sample(i, 1 - 1e-6, 1 + 1e-6)}) {
      ASSERT_NEAR(portable::log(x) / std::log(x), 1, kAccuracy) << x;
    }
  }
}

TEST(PortableMath, SinAndCosMatchLibmOverTheirWholeRange) {
  for (int i = 0; i < kSamples; ++i) {
    for (const double reach : {7.0, 1e5, 0x1p31}) {
      const double x = sample(i, -reach, reach);
      ASSERT_NEAR(portable::sincos(x).sin, std::sin(x), kAccuracy) << x;
      ASSERT_NEAR(portable::sincos(x).cos, std::cos(x), kAccuracy) << x;
    }
  }
}

TEST(PortableMath, EdgesGiveWhatLibmGives) {
  for (const double x : {0.0, 709.9, 1e300, -745.0, -745.9, -1e300, double{kInfinity}, double{-kInfinity}}) {
    EXPECT_EQ(portable::exp(x), std::exp(x)) << x;
  }
  for (const double x : {0.0, 1.0, double{kInfinity}}) EXPECT_EQ(portable::log(x), std::log(x)) << x;
  for (const double y :
       {portable::log(-1), portable::log(NAN), portable::exp(NAN), portable::sincos(NAN).sin}) {
    EXPECT_TRUE(std::isnan(y));
  }
  EXPECT_EQ(portable::pow(10000, 0), 1);
}

TEST(Random, FollowsSplitMix64) {
  EXPECT_EQ(random_bits(0, 0), 0xE220A8397B1DCDAF);
  EXPECT_EQ(random_bits(0, 1), 0x6E789E6AA1B965F4);
}

TEST(Random, TheUnitIntervalExcludesItsEnds) {
  EXPECT_GT(unit_interval(0), 0);
  EXPECT_LT(unit_interval(~uint64_t{0}), 1);
}

TEST(Sizes, ThatOverflowAreErrorsThatNameTheQuantity) {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(checked_product(kLargest / 7, 7, "a tensor"), kLargest);
  EXPECT_TRUE(test::refuses([] { checked_product(kLargest / 7, 8, "a tensor"); }, {"a tensor is too large"}));
  EXPECT_TRUE(test::refuses([] { checked_sum(kLargest, 1, "an offset"); }, {"an offset is too large"}));
}

TEST(Sizes, AreWrittenToThreeFigures) {
  EXPECT_EQ(format_bytes(0), "0 B");
  EXPECT_EQ(format_bytes(1536), "1.50 KiB");
  EXPECT_EQ(format_bytes(25 << 20), "25.0 MiB");
  EXPECT_EQ(format_bytes(269030016), "257 MiB");
  EXPECT_EQ(format_bytes(std::numeric_limits<int64_t>::max()), "8.00 EiB");
}

}  // namespace
}  // namespace assay
