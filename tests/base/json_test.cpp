#include "base/json.hpp"

#include "base/utf8.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay {
namespace {

using namespace std::string_literals;
using test::refuses;

auto parsing(const std::string& text) {
  return [=] { parse_json(text, "a.json"); };
}

TEST(Json, KeepsValuesAndTheOrderOfKeys) {
  const std::string text = R"({"z":[1,-2,2.5,18446744073709551615],"a":{"é":null,"":true},"m":[[],{}]})";
  EXPECT_EQ(parse_json(text, "a.json").dump(), text);
}

// As in Python.
TEST(Json, ARepeatedKeyKeepsItsFirstPlaceAndItsLastValue) {
  EXPECT_EQ(parse_json(R"({"a":{"x":1},"b":2,"a":[3]})", "a.json").dump(), R"({"a":[3],"b":2})");
}

TEST(Json, NestsUpToItsLimit) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_EQ(parse_json(nested(kMaxJsonDepth), "a.json").dump(), nested(kMaxJsonDepth));
  EXPECT_TRUE(refuses(parsing(nested(kMaxJsonDepth + 1)), {"a.json", "deeper than 128"}));
  EXPECT_TRUE(refuses(parsing(nested(1000000)), {"a.json", "deeper than 128"}));
}

TEST(Json, ReadsAnObjectAsLargeAsAVocabulary) {
  std::string text = "{";
  for (int i = 0; i < 150000; ++i) text += fmt::format("\"t{0}\":{0},", i);
  text.back() = '}';
  const Json vocabulary = parse_json(text, "a.json");
  EXPECT_EQ(vocabulary.size(), 150000);
  EXPECT_EQ(vocabulary.at("t149999").get<int>(), 149999);
}

TEST(Json, BadTextIsAnErrorThatNamesTheSource) {
  for (const std::string& text :
       {""s, "{"s, "[1,]"s, "{} {}"s, "{}\0x"s, "1e999"s, "\"\xFF\""s, R"("\ud800")"s}) {
    EXPECT_TRUE(refuses(parsing(text), {"a.json: not valid JSON"})) << text;
  }
  EXPECT_TRUE(refuses(parsing("{\n  \"a\": 1,\n}"), {"line 3"}));
}

TEST(Json, AnErrorQuotesLittleOfTheTextAndStaysUtf8) {
  for (const std::string start : {"\"", "\"x", "\"xx"}) {
    std::string text = start;
    for (int i = 0; i < 10000; ++i) text += "発";
    const auto is_short_utf8 = [](std::string_view message) {
      return message.size() < 400 && find_invalid_utf8(message) == std::string_view::npos;
    };
    EXPECT_THAT(parsing(text), testing::ThrowsMessage<Error>(testing::Truly(is_short_utf8)));
  }
}

TEST(Json, AFileSavedOnWindowsReadsLikeAnyOther) {
  const test::TempFolder folder;
  EXPECT_EQ(read_json_file(folder.write("a.json", "\xEF\xBB\xBF{\r\n\"a\": 1\r\n}\r\n\r\n")).dump(),
            R"({"a":1})");
  EXPECT_EQ(read_json_file(folder.write("b.json", "\xFF\xFE[\0]\0"s)).dump(), "[]");
}

TEST(Json, AFilePastTheLimitIsRefused) {
  const test::TempFolder folder;
  const std::filesystem::path file = folder.write("huge.json", "[]");
  std::filesystem::resize_file(file, kMaxJsonFileBytes + 1);
  EXPECT_TRUE(refuses([&] { read_json_file(file); }, {"huge.json", "limit of 268435456 bytes"}));
}

}  // namespace
}  // namespace assay
