#include "base/small_floats.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "base/json.hpp"
#include "base/known_encodings.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay {
namespace {

Json expected(const char* key) { return read_json_file(test::fixture("numbers/numbers.json")).at(key); }

template <typename Decode>
void expect_every_code(const char* key, size_t codes, Decode decode) {
  const std::vector<uint32_t> bits = expected(key);
  ASSERT_EQ(bits.size(), codes);
  for (size_t code = 0; code < codes; ++code) {
    const float value = decode(static_cast<uint8_t>(code));
    if (std::isnan(std::bit_cast<float>(bits[code]))) {
      EXPECT_TRUE(std::isnan(value)) << key << " " << code;
    } else {
      EXPECT_EQ(std::bit_cast<uint32_t>(value), bits[code]) << key << " " << code;
    }
  }
}

TEST(SmallFloats, EveryCodeHasTheValueOfItsLibrary) {
  expect_every_code("e4m3", 256, e4m3_to_float);
  expect_every_code("e8m0", 256, e8m0_to_float);
  expect_every_code("e2m1", 16, [](uint8_t code) { return kE2m1Values[code]; });
  expect_every_code("iq4", 16, [](uint8_t code) { return kIq4Values[code]; });
}

TEST(SmallFloats, EveryValueNarrowsToItsOwnCode) {
  for (int code = 0; code < 0xFF; ++code) {
    EXPECT_EQ(float_to_e4m3(e4m3_to_float(static_cast<uint8_t>(code))), code);
    EXPECT_EQ(float_to_e8m0(e8m0_to_float(static_cast<uint8_t>(code))), code);
  }
}

TEST(SmallFloats, E4m3RoundsAsMlDtypesDoesAroundEveryTie) {
  const std::vector<uint32_t> bits = expected("near_e4m3_ties");
  const std::vector<int> codes = expected("their_codes");
  ASSERT_EQ(bits.size(), 3 * 126);
  for (size_t i = 0; i < bits.size(); ++i) {
    const auto value = std::bit_cast<float>(bits[i]);
    EXPECT_EQ(float_to_e4m3(value), codes[i]) << value;
    EXPECT_EQ(float_to_e4m3(-value), codes[i] | 0x80) << -value;
  }
}

TEST(SmallFloats, E4m3Saturates) {
  for (const float value : {449.0F, 480.0F, 1e30F, std::numeric_limits<float>::infinity()}) {
    EXPECT_EQ(e4m3_to_float(float_to_e4m3(value)), 448);
    EXPECT_EQ(e4m3_to_float(float_to_e4m3(-value)), -448);
  }
}

TEST(GgufBlocks, HaveTheSizesOfTheirLibrary) {
  const Json sizes = expected("block_sizes");
  EXPECT_EQ(encodings::gguf_blocks().size(), sizes.size());
  for (const Encoding& block : encodings::gguf_blocks()) {
    const std::vector<int64_t> values_and_bytes = sizes.at(block.name);
    EXPECT_EQ(block.row_bytes(3 * values_and_bytes[0]), 3 * values_and_bytes[1]) << block.name;
    EXPECT_TRUE(encodings::gguf_block(block.name) == block);
  }
  EXPECT_FALSE(encodings::gguf_block("iq1_s"));
}

}  // namespace
}  // namespace assay
