#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.hpp"
#include "engine/generation_defaults.hpp"

namespace assay {

class Model;

struct Prompt {
  std::vector<TokenId> tokens;
  // The reply carries on the prompt's own text, so a space at its start is kept.
  bool is_continued = false;
  // It came through the chat template, so the reply is a turn and may start with thinking.
  bool is_chat = false;
};

struct ReplySettings {
  std::optional<int> max_new_tokens;
  SamplingOverrides sampling;
  std::vector<std::string> stop;
  bool ignore_eos = false;
  int top_logits = 0;
};

// Throws an error that names the first setting that is out of range.
void validate(const ReplySettings& settings);

struct Reply {
  std::string text;  // The answer.
  std::string reasoning;
  std::vector<TokenId> prompt_tokens;
  std::vector<TokenId> tokens;  // With the one that ended the reply.
  std::vector<std::vector<TokenLogit>> top_logits;
  FinishReason finish = FinishReason::stop;
  std::string error;

  SamplingSettings sampling;
  int cached_prompt_tokens = 0;
  double prefill_seconds = 0;  // Until the first token.
  double decode_seconds = 0;   // From the first token to the last.

  // Zero where nothing was timed.
  double prefill_tokens_per_second() const;
  double decode_tokens_per_second() const;
};

// The object that `assay run --json` prints.
Json to_json(const Reply& reply, const ReplySettings& settings, const Model& model);

}  // namespace assay
