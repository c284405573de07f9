#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/model.hpp"
#include "api/prompts.hpp"
#include "api/reply.hpp"

namespace assay {

// The turns of a chat, of which the oldest are forgotten when the context fills.
class Conversation {
 public:
  // Refuses a model with no template, and a system message that leaves no room for a turn.
  Conversation(Model& model, PromptStyle style);

  struct Next {
    Prompt prompt;
    int dropped_turns = 0;
  };
  // The prompt for a new message. One that cannot fit even alone is an error, and changes nothing.
  Next ask(const std::string& message, std::optional<int> max_new_tokens);
  // The template gets the reasoning as `reasoning_content`, and decides whether to repeat it.
  void record(std::string message, Reply reply);
  void clear() { turns_.clear(); }

 private:
  struct Turn {
    std::string message;
    std::string answer;
    std::string reasoning;
  };

  Prompt render(size_t first_turn, const std::string& message) const;

  Model& model_;
  PromptStyle style_;
  std::vector<Turn> turns_;
};

}  // namespace assay
