#include "engine/reply_text.hpp"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/random.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay {
namespace {

using Strings = std::vector<std::string>;
using testing::ElementsAre;

// What each chunk releases, then what `finish` does.
Strings filtered(const Strings& stops, const Strings& chunks) {
  StopFilter filter(stops);
  Strings released;
  for (const std::string& chunk : chunks) released.push_back(filter.push(chunk));
  released.push_back(filter.finish());
  return released;
}

std::string joined(const Strings& chunks) {
  std::string text;
  for (const std::string& chunk : chunks) text += chunk;
  return text;
}

std::string cut_at_first_stop(const std::string& text, const Strings& stops) {
  for (size_t end = 1; end <= text.size(); ++end) {
    for (size_t begin = 0; begin < end; ++begin) {
      if (std::ranges::count(stops, text.substr(begin, end - begin)) > 0) return text.substr(0, begin);
    }
  }
  return text;
}

TEST(StopFilter, NoChunkCarriesPartOfAStopString) {
  EXPECT_THAT(filtered({"lo wo"}, {"Hel", "lo", " world", "!"}), ElementsAre("He", "l", "", "", ""));
}

TEST(StopFilter, HeldTextIsReleasedOnceItCannotMatch) {
  EXPECT_THAT(filtered({"lo wo"}, {"Hel", "lo"}), ElementsAre("He", "l", "lo"));
  EXPECT_THAT(filtered({"lo wo"}, {"lo ", "x"}), ElementsAre("", "lo x", ""));
}

TEST(StopFilter, CharactersThatShareBytesStayWhole) {
  EXPECT_THAT(filtered({"発x"}, {"a発", "白"}), ElementsAre("a", "発白", ""));
}

TEST(StopFilter, AgreesWithAPlainSearchHoweverTheTextIsCut) {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    uint64_t draws = 0;
    const auto below = [&](uint64_t bound) { return random_bits(seed, draws++) % bound; };
    const auto words = [&](size_t count, size_t shortest) {
      Strings list(count);
      for (std::string& word : list) {
        for (size_t size = shortest + below(4); word.size() < size;) word += "ab"[below(2)];
      }
      return list;
    };
    const Strings stops = words(below(4), 2);
    const Strings chunks = words(10, 0);
    ASSERT_EQ(joined(filtered(stops, chunks)), cut_at_first_stop(joined(chunks), stops)) << "seed " << seed;
  }
}

TEST(StopFilter, ALongStopStringMayAlmostMatchForEver) {
  const Strings stops = {std::string(200'000, 'a') + "b"};
  StopFilter filter(stops);
  size_t released = 0;
  for (int i = 0; i < 500'000; ++i) released += filter.push("a").size();
  EXPECT_EQ(released, 300'000);
  EXPECT_EQ(filter.push("b"), "");
  EXPECT_TRUE(filter.stopped());
}

TEST(StopFilter, RefusesStringsThatCannotWork) {
  EXPECT_TRUE(test::refuses([] { filtered({""}, {}); }, {"stop", "empty"}));
  EXPECT_TRUE(test::refuses([] { filtered({"\xE7"}, {}); }, {"stop", "UTF-8"}));
  EXPECT_TRUE(test::refuses([] { filtered(Strings(257, "a"), {}); }, {"257", "256"}));
}

// Its decoder has byte fallback and strips one leading space, as Phi-3's does.
class ReplyTextTest : public testing::Test {
 protected:
  std::string reply(const Strings& pieces, const Strings& stops = {},
                    const std::vector<TokenId>& preceding = {}) {
    ReplyText text(tokenizer_, stops, preceding);
    chunks_.clear();
    for (const std::string& piece : pieces) chunks_.push_back(text.push(id(piece)).text);
    chunks_.push_back(text.finish().text);
    return joined(chunks_);
  }
  TokenId id(const std::string& piece) const { return tokenizer_.id_of(piece).value(); }

  Tokenizer tokenizer_ = Tokenizer::from_file(test::fixture("tokenizer/mistral/tokenizer.json"));
  Strings chunks_;
};

TEST_F(ReplyTextTest, ByteTokensGiveOneChunk) {
  EXPECT_EQ(reply({"<0xE7>", "<0x99>", "<0xBA>"}), "発");
  EXPECT_THAT(chunks_, testing::Contains("発"));
}

TEST_F(ReplyTextTest, AnUnfinishedCharacterIsReplaced) { EXPECT_EQ(reply({"a", "<0xE7>"}), "a\uFFFD"); }

TEST_F(ReplyTextTest, AStopStringIsFoundInWhatTheDecoderHeldBack) {
  EXPECT_EQ(reply({"a", "<0xE7>", "<0x99>", "<0xBA>"}, {"発"}), "a");
}

TEST_F(ReplyTextTest, AStopStringEndsTheReplyAtTheByteTokenThatCompletesIt) {
  const std::pair<std::string, Strings> cases[] = {{"\n", {"a", "<0x0A>"}},
                                                   {"a\n\n", {"a", "<0x0A>", "a", "<0x0A>", "<s>", "<0x0A>"}},
                                                   {"発", {"<0x0A>", "<0xE7>", "<0x99>", "<0xBA>"}}};
  for (const auto& [stop, pieces] : cases) {
    ReplyText text(tokenizer_, Strings{stop});
    for (const std::string& piece : pieces) {
      EXPECT_FALSE(text.stopped()) << stop;
      text.push(id(piece));
    }
    EXPECT_TRUE(text.stopped()) << stop;
  }
  EXPECT_EQ(reply({"a", "<0xE7>", "<0x99>", "<0xBA>", "<0x0A>", "<0xE7>"}, {"\n"}), "a発");
}

TEST_F(ReplyTextTest, OneSpaceIsStrippedUnlessTheReplyContinuesAText) {
  EXPECT_EQ(reply({"▁", "▁", "a"}), " a");
  EXPECT_EQ(reply({"▁", "a"}, {}, {id("a")}), " a");
}

}  // namespace
}  // namespace assay
