#include "engine/sequence.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace assay {

Sequence::Sequence(RequestId request_id, Request request, int vocabulary_size, int context)
    : id(request_id),
      tokens(std::move(request.prompt)),
      sampling(request.sampling),
      stop_tokens(std::move(request.stop_tokens)),
      suppressed_tokens(std::move(request.suppressed_tokens)),
      top_logits(std::min(request.top_logits, vocabulary_size)) {
  validate_prompt(tokens, vocabulary_size, context);
  validate(sampling);
  require_in_vocabulary(suppressed_tokens, vocabulary_size);
  if (top_logits < 0) fail("top_logits is {}, but must be 0 or more.", top_logits);
  const int max_new_tokens = request.max_new_tokens.value_or(context);
  if (max_new_tokens < 0) fail("max_new_tokens is {}, but must be 0 or more.", max_new_tokens);

  prompt_size = size();
  max_size = prompt_size + std::min(max_new_tokens, context - prompt_size);
  next_target = request.score_from.value_or(prompt_size);
  if (next_target < 1 || next_target > prompt_size) {
    fail("score_from is {}, but must be from 1 to the prompt's length, {}.", next_target, prompt_size);
  }
}

}  // namespace assay
