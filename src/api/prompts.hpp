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
  std::optional<bool> thinking;  // The template's `enable_thinking`.
};

// Whether text goes through a chat template. A style that needs one is an error if there is none.
bool uses_template(Model& model, const PromptStyle& style);

// `text` as a user's message if it goes through a template, else as text to be continued.
Prompt prompt_from_text(Model& model, std::string_view text, const PromptStyle& style);

// `conversation` is as for ChatTemplate::render. Its own system message and `enable_thinking` win.
Prompt prompt_from_conversation(Model& model, Json conversation, const PromptStyle& style);

// The special token that the template puts after a reply, if there is one.
std::optional<TokenId> find_turn_end(ModelText& text);

Json make_message(std::string_view role, std::string_view content);

}  // namespace assay
