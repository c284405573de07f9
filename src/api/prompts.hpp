#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "api/model.hpp"
#include "api/reply.hpp"

namespace assay {

// How text becomes a prompt.
struct PromptStyle {
  bool raw = false;  // Passes over the chat template, and so over the system message.
  std::optional<std::string> system;
};

// Whether text goes through a chat template. A system message with none to go through is an error.
bool uses_template(Model& model, const PromptStyle& style);

// `text` as a user's message if it goes through a template, else as text to be continued.
Prompt prompt_from_text(Model& model, std::string_view text, const PromptStyle& style);

// `conversation` is as for ChatTemplate::render. The system message goes first, unless it has its own.
Prompt prompt_from_conversation(Model& model, Json conversation, const std::optional<std::string>& system);

Json make_message(std::string_view role, std::string_view content);

}  // namespace assay
