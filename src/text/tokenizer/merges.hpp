#pragma once

#include <cstdint>
#include <span>

#include "base/token.hpp"
#include "text/tokenizer/hashing.hpp"

namespace assay::tokenization {

// BPE's rules, and the process that applies them: merge the pair of lowest rank, leftmost first, until no
// pair has a rule.
class Merges {
 public:
  // It holds up to `capacity` rules.
  explicit Merges(size_t capacity) : rules_(capacity, Rule{}) {}

  // Each rule ranks after those before it. A repeated pair takes the later rank.
  void add(TokenId left, TokenId right, TokenId merged) { rules_.set(left, right, {next_rank_++, merged}); }
  // Starts to fetch what adding the pair will write.
  void prefetch(TokenId left, TokenId right) const { rules_.prefetch(left, right); }

  // Merges in place, in about linear time, and gives the number of tokens left at the front.
  size_t apply(std::span<TokenId> symbols) const;

 private:
  struct Rule {
    static constexpr uint32_t kNone = ~uint32_t{0};
    uint32_t rank = kNone;
    TokenId merged = -1;
  };
  struct Symbol;

  void merge_window(std::span<const TokenId> window, Symbol* symbols, uint64_t* tree) const;
  size_t apply_in_windows(std::span<TokenId> symbols) const;

  PairMap<Rule> rules_;
  uint32_t next_rank_ = 0;
};

}  // namespace assay::tokenization
