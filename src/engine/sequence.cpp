#include "engine/sequence.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace assay {
namespace {

void require_valid_prompt(const std::vector<TokenId>& prompt, int vocabulary_size, int context) {
  if (prompt.empty()) fail("the prompt is empty. Give at least one token.");
  if (std::ssize(prompt) > context) {
    fail("the prompt has {} tokens, but the context holds {}. Shorten the prompt or raise --context.",
         prompt.size(), context);
  }
  for (size_t index = 0; index < prompt.size(); ++index) {
    if (prompt[index] < 0 || prompt[index] >= vocabulary_size) {
      fail("token id {} at index {} of the prompt is out of range: the vocabulary has {} tokens, 0 to {}.",
           prompt[index], index, vocabulary_size, vocabulary_size - 1);
    }
  }
}

}  // namespace

Sequence::Sequence(RequestId request_id, Request request, int vocabulary_size, int context)
    : id(request_id),
      tokens(std::move(request.prompt)),
      sampling(request.sampling),
      stop_tokens(std::move(request.stop_tokens)),
      top_logits(std::min(request.top_logits, vocabulary_size)) {
  require_valid_prompt(tokens, vocabulary_size, context);
  validate(sampling);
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
