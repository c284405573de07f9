#pragma once

#include <optional>
#include <vector>

#include "engine/request.hpp"
#include "engine/sequence_kv.hpp"

namespace assay {

// A request in progress.
struct Sequence {
  // Throws if the request is not valid for a model with this vocabulary and context.
  Sequence(RequestId request_id, Request request, int vocabulary_size, int context);

  int size() const { return static_cast<int>(tokens.size()); }
  // The first position whose logits are still wanted. No prefix hit may pass it.
  int first_wanted_position() const { return next_target - 1; }
  bool is_complete() const { return next_target == max_size && kv.length() >= prompt_size; }

  RequestId id;
  std::vector<TokenId> tokens;  // The prompt, then the reply so far.
  int prompt_size = 0;
  int max_size = 0;     // Of the prompt and the reply together.
  int next_target = 0;  // The index of the next token to score or to sample.
  SamplingSettings sampling;
  std::vector<TokenId> stop_tokens;
  std::vector<TokenId> suppressed_tokens;
  int top_logits = 0;

  SequenceKv kv;                            // Empty while the sequence waits.
  std::optional<int> cached_prompt_tokens;  // Set when it first runs.
};

}  // namespace assay
