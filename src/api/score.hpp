#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "api/model.hpp"
#include "base/function_ref.hpp"

namespace assay {

struct Score {
  std::vector<float> logprobs;  // Of each token but the first, which has nothing before it.
  int stride = 0;

  double perplexity() const;
};

// Checks the tokens, loads the model and scores them. Past the context, a window of that size moves on by
// `stride` tokens at a time (by default half of it) and scores the tokens that are new to it.
Score score_tokens(Model& model, std::span<const TokenId> tokens, std::optional<int> stride,
                   FunctionRef<void(int64_t scored_tokens)> on_progress);

}  // namespace assay
