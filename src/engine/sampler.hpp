#pragma once

#include <span>
#include <vector>

#include "engine/logit_row.hpp"
#include "engine/request.hpp"

namespace assay {

// Picks tokens by Gumbel-max, among those that the filters keep. The best token is always kept, and where
// top-k or top-p cuts through a tie the lower ids stay. Nothing allocates after construction.
class Sampler {
 public:
  explicit Sampler(int vocabulary_size);

  // The token that follows `history`, whose length is the position that keys the noise.
  TokenId pick(LogitRow& row, const SamplingSettings& settings, std::span<const TokenId> history,
               std::span<const TokenId> suppressed = {});

 private:
  LogitRow& penalize(const LogitRow& row, double penalty, std::span<const TokenId> history,
                     std::span<const TokenId> suppressed);

  std::vector<float> penalized_logits_;
  LogitRow penalized_row_;
};

}  // namespace assay
