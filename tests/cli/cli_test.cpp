#include <variant>
#include <vector>

#include "cli/console.hpp"
#include "cli/flag_values.hpp"
#include "cli/options.hpp"
#include "support/expect.hpp"

namespace assay::cli {
namespace {

using test::refuses;
using testing::ElementsAre;

template <typename Options>
Options parse(std::vector<const char*> words) {
  words.insert(words.begin(), "assay");
  return std::get<Options>(parse_command_line(static_cast<int>(words.size()), words.data()));
}

TEST(FlagValues, IntegersAreDecimalAndWhole) {
  EXPECT_EQ(parse_integer("-n", "010", 0), 10);
  for (const char* text : {"", "0x10", "1.5", "12k", "-1", "2147483648"}) {
    EXPECT_TRUE(refuses([&] { parse_integer("-n", text, 0); }, {"-n", text, "whole number"}));
  }
}

TEST(FlagValues, NumbersAreFinite) {
  EXPECT_EQ(parse_number("--top-p", ".5"), 0.5);
  for (const char* text : {"nan", "inf", "1e999", "0,5"}) {
    EXPECT_TRUE(refuses([&] { parse_number("--top-p", text); }, {"--top-p", text}));
  }
}

TEST(FlagValues, ListsMayBePastedFromJson) {
  for (const char* text : {"5,9,2", "5 9 2", "[5, 9, 2]", " 5 ,9,\n2,"}) {
    EXPECT_THAT(parse_integers("--token-ids", text, 0), ElementsAre(5, 9, 2)) << text;
  }
  EXPECT_TRUE(refuses([] { parse_integers("--token-ids", "5,,2", 0); }, {"--token-ids"}));
}

TEST(FlagValues, SizesArePowersOf1024) {
  EXPECT_EQ(parse_size("--memory", "8G"), int64_t{8} << 30);
  EXPECT_EQ(parse_size("--memory", "1.5 GiB"), int64_t{3} << 29);
  EXPECT_EQ(parse_size("--memory", "512mb"), int64_t{512} << 20);
  EXPECT_EQ(parse_size("--memory", "4096"), 4096);
  for (const char* text : {"", "G", "0", "-1G", "8X", "8GG", "99999999999T"}) {
    EXPECT_TRUE(refuses([&] { parse_size("--memory", text); }, {"--memory", "8G"})) << text;
  }
}

TEST(CommandLine, StopStringsAddUpAndOtherFlagsKeepTheirLastValue) {
  const auto options =
      parse<RunOptions>({"run", "--stop", "[a,b]", "--stop", "-x", "m", "hi", "-n", "1", "-n", "2"});
  EXPECT_THAT(options.generate.reply.stop, ElementsAre("[a,b]", "-x"));
  EXPECT_EQ(options.generate.reply.max_new_tokens, 2);
  EXPECT_EQ(options.model, "m");
  EXPECT_EQ(options.prompt, "hi");
}

TEST(CommandLine, BenchTakesLists) {
  const auto options = parse<BenchOptions>({"bench", "model", "m", "--depth", "0,4096", "--batch=1,8"});
  EXPECT_EQ(options.suite, BenchSuite::model);
  EXPECT_THAT(options.depth, ElementsAre(0, 4096));
  EXPECT_THAT(options.batch, ElementsAre(1, 8));
  EXPECT_EQ(parse<BenchOptions>({"bench", "limits"}).suite, BenchSuite::limits);
}

TEST(Console, OnlyWhatATerminalWouldObeyIsReplaced) {
  EXPECT_EQ(harmless("a\tb\r\n発"), "a\tb\n発");
  EXPECT_EQ(harmless("\x1B[2J\b\x7F\xC2\x9B\x9B"), "␛[2J␈\uFFFD\uFFFD\uFFFD");
}

}  // namespace
}  // namespace assay::cli
