#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/normalizer.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace assay::tokenization {

struct AddedToken {
  std::string content;
  std::string piece;  // What is matched and decoded: the content, normalized if the token is.
  TokenId id = 0;
  bool special = false;
  bool normalized = false;
  bool single_word = false;
  bool lstrip = false;
  bool rstrip = false;
};

// Finds tokens in a text: the leftmost, and of those the longest.
class TokenMatcher {
 public:
  explicit TokenMatcher(std::vector<AddedToken> tokens);

  // Reports the tokens and the stretches between them, in order. No special token overlaps
  // `literal_ranges`, whose begins and ends are sorted.
  void split(std::string_view text, std::span<const ByteRange> literal_ranges,
             FunctionRef<void(ByteRange)> on_text, FunctionRef<void(TokenId)> on_token) const;

 private:
  // The longest token at the start of `text`. A special one may have at most `special_bytes`.
  const AddedToken* longest_at(std::string_view text, size_t special_bytes) const;

  std::vector<AddedToken> tokens_;
  // A trie whose root is node 0.
  PairMap<int32_t> children_;
  std::vector<int32_t> token_of_node_;
  std::array<bool, 256> starts_token_{};
};

// The tokens that are cut out of a text before the model sees it.
class AddedTokens {
 public:
  // Ids and contents are unique.
  explicit AddedTokens(std::vector<AddedToken> tokens);

  const AddedToken* find(TokenId id) const;
  std::optional<TokenId> id_of(std::string_view content) const { return contents_.id_of(content); }
  TokenId id_limit() const { return contents_.id_limit(); }

  const TokenMatcher& before_normalizing() const { return before_normalizing_; }
  const TokenMatcher& after_normalizing() const { return after_normalizing_; }

 private:
  std::vector<AddedToken> tokens_;  // Sorted by id.
  Vocabulary contents_;
  TokenMatcher before_normalizing_;
  TokenMatcher after_normalizing_;
};

AddedTokens read_added_tokens(JsonNode root, const Vocabulary& vocabulary, const Normalizer& normalizer);

}  // namespace assay::tokenization
