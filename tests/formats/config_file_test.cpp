#include "formats/config_file.hpp"

#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay {
namespace {

using test::refuses;
using testing::ElementsAre;

ConfigFile config_of(std::string_view text) { return ConfigFile::parse(text, "config.json"); }

TEST(ConfigFile, ReadsEachType) {
  const ConfigFile config =
      config_of(R"({"n": 4, "whole": 8.0, "low": -1, "eps": 1e-5, "tie": true, "act": "silu"})");
  EXPECT_EQ(config.positive_int("n", 9), 4);
  EXPECT_EQ(config.positive_int("whole"), 8);
  EXPECT_EQ(config.integer("low"), -1);
  EXPECT_EQ(config.number("n"), 4.0);
  EXPECT_EQ(config.positive_number("eps"), 1e-5);
  EXPECT_TRUE(config.boolean("tie"));
  EXPECT_EQ(config.string("act"), "silu");
  EXPECT_THAT(config.keys(), ElementsAre("n", "whole", "low", "eps", "tie", "act"));
}

TEST(ConfigFile, NullCountsAsAbsent) {
  const ConfigFile config = config_of(R"({"window": null})");
  EXPECT_FALSE(config.has("window"));
  EXPECT_TRUE(config.is_null("window"));
  EXPECT_FALSE(config.is_null("other"));
  EXPECT_EQ(config.positive_int("window", 7), 7);
  EXPECT_TRUE(config.integers("window").empty());
  EXPECT_TRUE(config.section("window").keys().empty());
  EXPECT_TRUE(refuses([&] { config.positive_int("window"); }, {"config.json: window: found no value"}));
}

TEST(ConfigFile, ALoneValueIsAListOfOne) {
  const ConfigFile config = config_of(R"({"one": 2, "two": [1, 106], "mixed": ["a", null]})");
  EXPECT_THAT(config.integers("one"), ElementsAre(2));
  EXPECT_THAT(config.numbers("two"), ElementsAre(1.0, 106.0));
  EXPECT_TRUE(refuses([&] { config.strings("mixed"); }, {"mixed[1]: found null"}));
}

TEST(ConfigFile, AWrongValueIsRefusedEvenWithAFallback) {
  for (const char* value : {"0", "-3", "1.5", "2147483648", "18446744073709551615", "true", "\"4\""}) {
    const ConfigFile config = config_of(fmt::format(R"({{"n": {}}})", value));
    EXPECT_TRUE(
        refuses([&] { config.positive_int("n", 1); }, {"config.json: n:", value, "positive integer"}));
  }
  const ConfigFile config = config_of(R"({"huge": 18446744073709551615, "zero": 0})");
  EXPECT_TRUE(refuses([&] { config.integer("huge", 1); }, {"huge", "an integer"}));
  EXPECT_TRUE(refuses([&] { config.positive_number("zero", 1); }, {"zero", "positive number"}));
  EXPECT_TRUE(refuses([&] { config.boolean("zero", true); }, {"zero", "true or false"}));
  EXPECT_TRUE(refuses([&] { config.section("zero"); }, {"zero", "an object"}));
}

TEST(ConfigFile, ASectionNamesItsFieldsInFullAndOutlivesItsParent) {
  const ConfigFile inner =
      config_of(R"({"text": {"rope": {"factor": "x"}}})").section("text").section("rope");
  EXPECT_TRUE(refuses([&] { inner.number("factor"); }, {"config.json: text.rope.factor: found \"x\""}));
}

TEST(ConfigFile, NonFiniteNumbersMatterOnlyWhenRead) {
  const ConfigFile config =
      config_of(R"({"limit": [-Infinity, Infinity], "theta": NaN, "s": "a \" NaN \\", "n": 2})");
  EXPECT_EQ(config.integer("n"), 2);
  EXPECT_EQ(config.string("s"), "a \" NaN \\");
  EXPECT_TRUE(refuses([&] { config.number("theta", 1e4); }, {"theta", "NaN", "finite"}));
}

TEST(ConfigFile, ReadsAFileSavedOnWindows) {
  const test::TempFolder folder;
  EXPECT_EQ(ConfigFile::read(folder.write("c.json", "\xEF\xBB\xBF{\r\n\"n\": 3\r\n}\r\n\r\n")).integer("n"),
            3);
}

TEST(ConfigFile, RefusesWhatIsNotAnObject) {
  EXPECT_TRUE(refuses([] { config_of("[1]"); }, {"config.json", "a list where an object"}));
  EXPECT_TRUE(refuses([] { config_of(R"({"a": "\)"); }, {"config.json", "not valid JSON"}));
  EXPECT_TRUE(refuses([] { config_of(""); }, {"config.json", "not valid JSON"}));
}

}  // namespace
}  // namespace assay
