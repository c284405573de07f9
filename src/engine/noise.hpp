#pragma once

#include <cstdint>

#include "base/portable_math.hpp"
#include "base/random.hpp"
#include "engine/logit_row.hpp"

namespace assay {

// Independent Exp(1) values, one for each token, that depend only on the seed, the choice, the position and
// the token's id. Minus their logarithm is Gumbel noise.
//
// They are drawn top down, so that one hash bounds a whole block of tokens: the least of n such values is
// Exp(1) / n, it falls on any of them alike, and each of the others exceeds it by a fresh Exp(1).
class Noise {
 public:
  Noise(uint64_t seed, int choice, int position) {
    const uint64_t key = random_bits(random_bits(seed, choice), position);
    block_key_ = random_bits(key, 0);
    token_key_ = random_bits(key, 1);
  }

  double of(TokenId token) const {
    return draw(token, [](double uniform) { return -portable::log(1 - uniform); });
  }
  // Lower bounds that take no logarithm: -log(1 - u) >= u.
  double bound_of(TokenId token) const {
    return draw(token, [](double uniform) { return uniform; });
  }
  double bound_of_block(int block) const { return unit_interval(random_bits(block_key_, block)) / kBlock; }

 private:
  static constexpr int kBlock = LogitRow::kBlockTokens;
  static_assert(kBlock == 64, "the noise, and so each seeded reply, depends on the block size");

  template <typename Exponential>
  double draw(TokenId token, Exponential exponential) const {
    // unit_interval ignores the low bits, which place the least value.
    const uint64_t block_bits = random_bits(block_key_, token / kBlock);
    const double least = exponential(unit_interval(block_bits)) / kBlock;
    if (static_cast<int>(block_bits % kBlock) == token % kBlock) return least;
    return least + exponential(unit_interval(random_bits(token_key_, token)));
  }

  uint64_t block_key_;
  uint64_t token_key_;
};

}  // namespace assay
