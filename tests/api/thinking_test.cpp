#include "engine/thinking.hpp"

#include <string>
#include <vector>

#include "base/json.hpp"
#include "engine/reply_text.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

using Strings = std::vector<std::string>;
using testing::FieldsAre;

// A token for each ASCII character, and the added ones.
Tokenizer tokenizer_with(const Strings& added, bool special) {
  Json vocabulary = Json::object();
  for (int code = 1; code < 128; ++code) vocabulary[std::string(1, static_cast<char>(code))] = code - 1;
  Json tokens = Json::array();
  for (const std::string& content : added) tokens.push_back({{"content", content}, {"special", special}});
  const Json file = {{"added_tokens", tokens},
                     {"decoder", {{"type", "Fuse"}}},
                     {"model", {{"vocab", vocabulary}, {"merges", Json::array()}}}};
  return Tokenizer::from_json(file.dump(), "tokenizer.json");
}

Tokenizer gemma() { return tokenizer_with({"<|channel>", "<channel|>"}, /*special=*/true); }
Tokenizer qwen() { return tokenizer_with({"<think>", "</think>"}, /*special=*/false); }
Tokenizer plain() { return tokenizer_with({}, /*special=*/false); }

ReplyChunk split(const Tokenizer& tokenizer, const std::vector<TokenId>& reply, std::string_view prompt = "",
                 const Strings& stops = {}) {
  ReplyText text(tokenizer, stops, {}, ThinkingSplitter(tokenizer, tokenizer.encode(prompt)));
  ReplyChunk whole;
  for (const TokenId token : reply) whole += text.push(token);
  return whole += text.finish();
}

ReplyChunk split(const Tokenizer& tokenizer, std::string_view reply, std::string_view prompt = "",
                 const Strings& stops = {}) {
  return split(tokenizer, tokenizer.encode(reply), prompt, stops);
}

TEST(Thinking, GemmasChannelComesApartWithoutItsLabel) {
  EXPECT_THAT(split(gemma(), "<|channel>thought\nhm<channel|>4"), FieldsAre("hm", "4"));
  EXPECT_THAT(split(gemma(), "<|channel>thought\n<channel|>4"), FieldsAre("", "4"));
  EXPECT_THAT(split(gemma(), "<|channel>thought<channel|>4"), FieldsAre("", "4"));
  EXPECT_THAT(split(gemma(), "<|channel>thoughts\n<channel|>4"), FieldsAre("thoughts", "4"));
}

TEST(Thinking, ASpecialMarkerMayOpenAgainInTheAnswer) {
  EXPECT_THAT(split(gemma(), "<|channel>thought\na<channel|>1<|channel>thought\nb<channel|> 2<channel|>"),
              FieldsAre("a\n\nb", "1 2"));
}

TEST(Thinking, TagsComeApartWhetherOrNotTheyAreTokens) {
  for (const Tokenizer& tokenizer : {qwen(), plain()}) {
    EXPECT_THAT(split(tokenizer, "<think>\na </b\n\nc\n</think>\n\n4\n"), FieldsAre("a </b\n\nc", "4\n"));
    EXPECT_THAT(split(tokenizer, "<think>cut sh</thi"), FieldsAre("cut sh</thi", ""));
    for (const char* answer : {"", " \n", "\n 4", "<thi", "Write <think>a</think>."}) {
      EXPECT_THAT(split(tokenizer, answer), FieldsAre("", answer));
    }
  }
  EXPECT_THAT(split(qwen(), "\n<think>a</think>4"), FieldsAre("a", "4"));
}

TEST(Thinking, ThePromptMayOpenIt) {
  for (const Tokenizer& tokenizer : {qwen(), plain()}) {
    EXPECT_THAT(split(tokenizer, "hm</think>4", "assistant<think>\n"), FieldsAre("hm", "4"));
    EXPECT_THAT(split(tokenizer, "4", "assistant<think>\n\n</think>\n\n"), FieldsAre("", "4"));
    EXPECT_THAT(split(tokenizer, "4", "user:<think> assistant:"), FieldsAre("", "4"));
  }
  EXPECT_THAT(split(qwen(), "<think>hm</think>4", "<think>\n"), FieldsAre("hm", "4"));
  EXPECT_THAT(split(gemma(), "hm<channel|>4", "model\n<|channel>thought\n"), FieldsAre("hm", "4"));
  EXPECT_THAT(split(gemma(), "4", "model\n<|channel>thought\n<channel|>"), FieldsAre("", "4"));
}

TEST(Thinking, WhereMarkersAreTokensTheirSpellingIsText) {
  EXPECT_THAT(split(gemma(), plain().encode("<|channel>thought\na")), FieldsAre("", "<|channel>thought\na"));
  EXPECT_THAT(split(qwen(), plain().encode("a</think>b"), "<think>"), FieldsAre("a</think>b", ""));
}

TEST(Thinking, StopStringsApplyToTheAnswerAlone) {
  EXPECT_THAT(split(qwen(), "<think>a\nb</think>\n\nc\nd", "", {"\n", "ink"}), FieldsAre("a\nb", "c"));
}

TEST(Thinking, TheChunksDoNotMatter) {
  constexpr std::string_view kReply = "<think> a<</ </think </think> \n b</think>";
  const Tokenizer tokenizer = plain();
  for (size_t first = 0; first <= kReply.size(); ++first) {
    for (size_t second = first; second <= kReply.size(); ++second) {
      ThinkingSplitter splitter(tokenizer, {});
      ReplyChunk whole = splitter.push(kReply.substr(0, first));
      whole += splitter.push(kReply.substr(first, second - first));
      whole += splitter.push(kReply.substr(second));
      ASSERT_THAT(whole += splitter.finish(), FieldsAre("a<</ </think", "b</think>"))
          << first << " " << second;
    }
  }
}

}  // namespace
}  // namespace assay
