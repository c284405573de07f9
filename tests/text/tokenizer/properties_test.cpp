// Each fast path against a plain way to get the same result.

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/random.hpp"
#include "base/utf8.hpp"
#include "text/tokenizer/byte_spelling.hpp"
#include "text/tokenizer/characters.hpp"
#include "text/tokenizer/merges.hpp"
#include "text/tokenizer/regex.hpp"
#include "text/tokenizer/scanners.hpp"
#include "text/tokenizer/stream_decoder.hpp"
#include "text/tokenizer/tiny_tokenizers.hpp"

namespace assay::tokenization {
namespace {

using Ids = std::vector<TokenId>;

std::vector<size_t> match_borders(const Pattern& pattern, std::string_view text) {
  RegexBudget budget;
  budget.allow_for(text.size());
  std::vector<size_t> borders;
  pattern.for_each_match(text, budget,
                         [&](ByteRange match) { borders.insert(borders.end(), {match.begin, match.end}); });
  return borders;
}

std::vector<int> any_indices(size_t limit) {
  return *rc::gen::container<std::vector<int>>(
      rc::gen::resize(100, rc::gen::inRange(0, static_cast<int>(limit))));
}

std::string any_text() {
  static const std::vector<std::string> parts = {" ",
                                                 " ",
                                                 "  ",
                                                 "\n",
                                                 "\r",
                                                 "\t",
                                                 "\v",
                                                 "\x1C",
                                                 "\u0085",
                                                 "\u00A0",
                                                 "\u2028",
                                                 "\u3000",
                                                 "\u200B",
                                                 "'",
                                                 "'",
                                                 "'",
                                                 "s",
                                                 "S",
                                                 "t",
                                                 "re",
                                                 "RE",
                                                 "vE",
                                                 "m",
                                                 "ll",
                                                 "Ll",
                                                 "l",
                                                 "D",
                                                 "\u017F",
                                                 "\uFB06",
                                                 "\u212A",
                                                 "é",
                                                 "発",
                                                 "\u0301",
                                                 "1",
                                                 "234",
                                                 "²",
                                                 "\u0663",
                                                 "\U0001D7D8",
                                                 "!",
                                                 ".",
                                                 "_",
                                                 "🙂",
                                                 "the",
                                                 "cat",
                                                 "▁",
                                                 "<b>",
                                                 std::string(1, '\0')};
  std::string text;
  for (const int index : any_indices(parts.size())) text += parts[index];
  return text;
}

TEST(Scanners, MatchWhereOnigurumaDoes) {
  for (const std::string_view regex : {kGpt2Regex, kLlama3Regex, kQwenRegex, kFalconRegex}) {
    const PatternPtr scanner = scanner_for(regex);
    const PatternPtr reference = compile_regex(regex, "reference");
    ASSERT_NE(scanner, nullptr);
    EXPECT_TRUE(rc::check([&] {
      for (int i = 0; i < 10; ++i) {
        const std::string text = any_text();
        RC_ASSERT(match_borders(*scanner, text) == match_borders(*reference, text));
      }
    })) << regex;
  }
}

std::string all_characters() {
  std::string text;
  for (char32_t code = 0; code < 0x110000; ++code) {
    if (code < 0xD800 || code > 0xDFFF) append_utf8(text, code);
  }
  return text;
}

TEST(Scanners, ClassifyEveryCharacterAsOnigurumaDoes) {
  const std::string text = all_characters();
  const std::map<uint8_t, const char*> classes = {
      {kLetter, R"(\p{L})"}, {kNumber, R"(\p{N})"}, {kSpace, R"(\s)"}, {kOther, R"([^\s\p{L}\p{N}])"}};
  for (const auto& [bit, regex] : classes) {
    EXPECT_TRUE(match_borders(*class_pattern(bit), text) ==
                match_borders(*compile_regex(regex, "reference"), text))
        << regex;
  }
}

TEST(Scanners, KnowEveryCharacterThatFoldsIntoAContraction) {
  const std::string text = all_characters();
  const std::vector<size_t> borders =
      match_borders(*compile_regex("(?i:s|t|r|e|v|m|l|d|re|ve|ll)", "reference"), text);
  std::string found;
  for (size_t i = 0; i < borders.size(); i += 2)
    found += text.substr(borders[i], borders[i + 1] - borders[i]);
  EXPECT_EQ(found, "DELMRSTVdelmrstv\u017F");
}

using Rule = std::array<TokenId, 3>;  // Left, right and merged.

Ids merge_by_definition(const std::vector<Rule>& rules, Ids symbols) {
  for (size_t rank = 0; rank < rules.size();) {
    const auto pair = std::search(symbols.begin(), symbols.end(), &rules[rank][0], &rules[rank][2]);
    if (pair == symbols.end()) {
      ++rank;
    } else {
      *pair = rules[rank][2];
      symbols.erase(pair + 1);
      rank = 0;
    }
  }
  return symbols;
}

Ids merge(const std::vector<Rule>& rules, Ids symbols) {
  Merges merges(rules.size());
  for (const Rule& rule : rules) merges.add(rule[0], rule[1], rule[2]);
  symbols.resize(merges.apply(symbols));
  return symbols;
}

TEST(Merges, FollowTheDefinitionForRulesInAnyOrder) {
  constexpr TokenId kLetters = 2;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    uint64_t counter = 0;
    const auto below = [&](size_t limit) {
      return static_cast<TokenId>(random_bits(seed, counter++) % limit);
    };
    std::vector<Rule> rules;
    for (TokenId merged = kLetters; merged < 14;) {
      const Rule rule{below(merged), below(merged), merged};
      if (std::ranges::any_of(rules, [&](const Rule& r) { return r[0] == rule[0] && r[1] == rule[1]; }))
        continue;
      rules.insert(rules.begin() + below(rules.size() + 1), rule);
      ++merged;
    }
    Ids symbols(below(900));
    for (TokenId& symbol : symbols) symbol = below(kLetters);
    EXPECT_EQ(merge(rules, symbols), merge_by_definition(rules, symbols)) << "seed " << seed;
  }
}

TEST(Merges, TheLastSymbolOfALongWordCanChangeItsFirstToken) {
  // Pairs further right rank lower, so they pair up from the end.
  for (const TokenId length : {2000, 2001}) {
    std::vector<Rule> rules;
    for (TokenId left = length - 2; left >= 0; --left) rules.push_back({left, left + 1, length + left});
    Ids symbols;
    Ids expected(length % 2, 0);
    for (TokenId id = 0; id < length; ++id) symbols.push_back(id);
    for (TokenId left = length % 2; left < length; left += 2) expected.push_back(length + left);
    EXPECT_EQ(merge(rules, symbols), expected);
  }
}

TEST(Bpe, CuttingWordsChangesNoId) {
  for (const char* style : {"mistral", "gemma"}) {
    const Tokenizer cutting = test::tiny_tokenizer(style);
    // With all fallback bytes the unknown token is never used, but without one nothing is cut.
    const Tokenizer whole = test::tiny_tokenizer(style, R"({"model": {"unk_token": null}})");
    EXPECT_TRUE(rc::check([&] {
      const std::string text = any_text();
      RC_ASSERT(cutting.encode(text) == whole.encode(text));
    })) << style;
  }
}

// Tokenizer::decode streams too, so these two are the reference: each sees the whole text at once.
std::string decode_byte_level(const std::vector<std::string>& pieces) {
  std::string bytes;
  for (const std::string& piece : pieces) append_unspelled(piece, bytes);
  return repair_utf8(bytes);
}

std::string decode_byte_fallback(const std::vector<std::string>& pieces) {
  constexpr std::string_view kMark = "▁";
  std::string text;
  for (size_t i = 0; i < pieces.size();) {
    std::string run;
    for (; i < pieces.size() && fallback_byte(pieces[i]); ++i)
      run += static_cast<char>(*fallback_byte(pieces[i]));
    text += repair_utf8(run) == run ? run : repair_utf8(std::string(run.size(), '\xFF'));
    if (i == pieces.size()) break;
    const size_t start = text.size();
    text += pieces[i++];
    for (size_t at = start; (at = text.find(kMark, at)) != text.npos;) text.replace(at, kMark.size(), " ");
  }
  return text;
}

TEST(StreamDecoder, ChunksAreWholeCharactersThatJoinToTheDecoding) {
  for (const std::string_view style : {"llama3", "mistral", "gemma"}) {
    const Tokenizer tokenizer = test::tiny_tokenizer(style);
    EXPECT_TRUE(rc::check([&] {
      Ids ids = tokenizer.encode(any_text());
      const Ids noise = any_indices(tokenizer.vocabulary_size() + 2);
      ids.insert(ids.begin() + std::ssize(ids) / 2, noise.begin(), noise.end());
      StreamDecoder decoder(tokenizer, /*skip_special_tokens=*/true);
      std::string joined;
      std::vector<std::string> pieces;
      for (const TokenId id : ids) {
        const std::string chunk = decoder.push(id);
        RC_ASSERT(repair_utf8(chunk) == chunk);
        joined += chunk;
        if (tokenizer.piece(id) && !tokenizer.is_special(id)) pieces.emplace_back(*tokenizer.piece(id));
      }
      std::string expected = style == "llama3" ? decode_byte_level(pieces) : decode_byte_fallback(pieces);
      if (style == "mistral" && expected.starts_with(' ')) expected.erase(0, 1);
      RC_ASSERT(joined + decoder.finish() == expected);
    })) << style;
  }
}

}  // namespace
}  // namespace assay::tokenization
