#include "text/tokenizer/added_tokens.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/error.hpp"
#include "text/tokenizer/characters.hpp"

namespace assay::tokenization {
namespace {

size_t piece_bytes(const std::vector<AddedToken>& tokens) {
  size_t bytes = 0;
  for (const AddedToken& token : tokens) bytes += token.piece.size();
  return bytes;
}

// Special tokens come first, so they win if two tokens have one piece.
std::vector<AddedToken> select(const std::vector<AddedToken>& tokens, bool normalized) {
  std::vector<AddedToken> selected;
  for (const bool special : {true, false}) {
    std::ranges::copy_if(tokens, std::back_inserter(selected), [&](const AddedToken& token) {
      return token.special == special && token.normalized == normalized && !token.piece.empty();
    });
  }
  return selected;
}

bool touches_word(std::string_view text, ByteRange range) {
  const auto is_word = [](Character character) {
    return (CharacterClasses::get().of(character.code) & kWord) != 0;
  };
  return (range.begin > 0 && is_word(character_before(text, range.begin))) ||
         (range.end < text.size() && is_word(character_at(text, range.end)));
}

AddedToken read_token(JsonNode node, const Normalizer& normalizer, RegexBudget& budget) {
  const bool special = node.flag("special", false);
  AddedToken token{.content = std::string(node["content"].string()),
                   .special = special,
                   .normalized = node.flag("normalized", !special),
                   .single_word = node.flag("single_word", false),
                   .lstrip = node.flag("lstrip", false),
                   .rstrip = node.flag("rstrip", false)};
  Landmarks none;
  std::string storage;
  token.piece = token.normalized ? normalizer.apply(token.content, none, budget, storage) : token.content;
  if (const size_t bytes = std::max(token.content.size(), token.piece.size()); bytes > kMaxAddedTokenBytes) {
    node.refuse(fmt::format("a token of {} bytes, over the limit of {}", bytes, kMaxAddedTokenBytes));
  }
  return token;
}

}  // namespace

TokenMatcher::TokenMatcher(std::vector<AddedToken> tokens)
    : tokens_(std::move(tokens)), children_(piece_bytes(tokens_), 0), token_of_node_{-1} {
  for (size_t index = 0; index < tokens_.size(); ++index) {
    const std::string& piece = tokens_[index].piece;
    starts_token_[static_cast<uint8_t>(piece[0])] = true;
    int32_t node = 0;
    for (const char letter : piece) {
      const auto byte = static_cast<uint8_t>(letter);
      if (children_.get(node, byte) == 0) {
        children_.set(node, byte, static_cast<int32_t>(token_of_node_.size()));
        token_of_node_.push_back(-1);
      }
      node = children_.get(node, byte);
    }
    if (token_of_node_[node] < 0) token_of_node_[node] = static_cast<int32_t>(index);
  }
}

const AddedToken* TokenMatcher::longest_at(std::string_view text, size_t special_bytes) const {
  const AddedToken* longest = nullptr;
  int32_t node = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    node = children_.get(node, static_cast<uint8_t>(text[at]));
    if (node == 0) break;
    const int32_t index = token_of_node_[node];
    if (index >= 0 && (at < special_bytes || !tokens_[index].special)) longest = &tokens_[index];
  }
  return longest;
}

void TokenMatcher::split(std::string_view text, std::span<const ByteRange> literal_ranges,
                         FunctionRef<void(ByteRange)> on_text, FunctionRef<void(TokenId)> on_token) const {
  auto literal = literal_ranges.begin();
  const auto bytes_before_literal = [&](size_t at) {
    while (literal != literal_ranges.end() && (literal->end <= at || literal->begin == literal->end))
      ++literal;
    return literal == literal_ranges.end() ? text.size() : std::max(literal->begin, at) - at;
  };

  size_t reported = 0;
  size_t spaces_end = 0;  // Remembered, so that many tokens in one run of spaces scan it once.
  for (size_t at = tokens_.empty() ? text.size() : 0; at < text.size();) {
    const AddedToken* token = starts_token_[static_cast<uint8_t>(text[at])]
                                  ? longest_at(text.substr(at), bytes_before_literal(at))
                                  : nullptr;
    if (token == nullptr) {
      ++at;
      continue;
    }
    ByteRange range{at, at + token->piece.size()};
    at = range.end;  // As in `tokenizers`, the search goes on inside any spaces that the token strips.
    if (token->single_word && touches_word(text, range)) continue;
    if (token->lstrip) {
      const std::string_view before = text.substr(reported, std::max(range.begin, reported) - reported);
      range.begin = reported + CharacterClasses::get().skip_back(before, kSpace);
    }
    if (token->rstrip) {
      range.end = spaces_end = CharacterClasses::get().skip(text, std::max(range.end, spaces_end), kSpace);
    }
    if (reported < range.begin) on_text({reported, range.begin});
    if (range.begin < range.end) on_token(token->id);
    reported = range.end;
  }
  if (reported < text.size()) on_text({reported, text.size()});
}

AddedTokens::AddedTokens(std::vector<AddedToken> tokens)
    : tokens_(std::move(tokens)),
      contents_(tokens_.size()),
      before_normalizing_(select(tokens_, /*normalized=*/false)),
      after_normalizing_(select(tokens_, /*normalized=*/true)) {
  std::ranges::sort(tokens_, {}, &AddedToken::id);
  for (const AddedToken& token : tokens_) contents_.add(token.content, token.id);
}

const AddedToken* AddedTokens::find(TokenId id) const {
  if (!contents_.piece(id)) return nullptr;
  return &*std::ranges::lower_bound(tokens_, id, {}, &AddedToken::id);
}

// Like `tokenizers`, this ignores the ids in the file: a token has its id in the vocabulary, or the next one.
AddedTokens read_added_tokens(JsonNode root, const Vocabulary& vocabulary, const Normalizer& normalizer) {
  std::map<TokenId, AddedToken> by_id;
  std::map<std::string, TokenId> new_ids;
  RegexBudget budget;
  size_t total_bytes = 0;
  const auto add = [&](JsonNode node) {
    AddedToken token = read_token(node, normalizer, budget);
    if (token.content.empty()) return;
    total_bytes += std::max(token.content.size(), token.piece.size());
    if (total_bytes > kMaxAddedBytes)
      node.refuse(fmt::format("tokens past the limit of {} bytes in all", kMaxAddedBytes));

    if (const auto id = vocabulary.id_of(token.content)) {
      token.id = *id;
    } else {
      const auto next_id = static_cast<TokenId>(vocabulary.size() + new_ids.size());
      token.id = new_ids.try_emplace(token.content, next_id).first->second;
    }
    AddedToken& slot = by_id[token.id];
    token.special |= slot.special && slot.content == token.content;
    slot = std::move(token);
  };
  if (const auto list = root.find("added_tokens")) list->for_each_element(add);

  std::vector<AddedToken> tokens;
  tokens.reserve(by_id.size());
  for (auto& [id, token] : by_id) tokens.push_back(std::move(token));
  return AddedTokens(std::move(tokens));
}

}  // namespace assay::tokenization
