#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "api/prompts.hpp"
#include "api/reply.hpp"

// A file of requests, in JSON Lines.
namespace assay {

struct BatchLine {
  int64_t number = 0;  // From 1, as an editor counts.
  std::string_view text;
};

// The lines that are not blank, which point into `bytes`. UTF-16 is converted in place, but UTF-8 is left for
// each line to check, so that a bad byte spoils only its own.
std::vector<BatchLine> split_batch(std::string& bytes, std::string_view source);

// A line as a JSON object.
Json parse_batch_line(std::string_view text, std::string_view source);

// From the line's `prompt`, `messages` or `token_ids`.
Prompt read_prompt(const Json& line, Model& model, const PromptStyle& style);
// `settings`, with those that the line gives in their place.
ReplySettings read_settings(const Json& line, ReplySettings settings);

}  // namespace assay
