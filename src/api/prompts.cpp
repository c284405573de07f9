#include "api/prompts.hpp"

#include <fmt/core.h>

#include "base/json.hpp"
#include "base/utf8.hpp"

namespace assay {
namespace {

bool opens_with_system_message(const Json& messages) {
  if (messages.empty() || !messages.front().is_object()) return false;
  const auto role = messages.front().find("role");
  return role != messages.front().end() && *role == "system";
}

}  // namespace

Json make_message(std::string_view role, std::string_view content) {
  require_utf8(content, fmt::format("the {} message", role));
  return {{"role", role}, {"content", content}};
}

bool uses_template(Model& model, const PromptStyle& style) {
  if (style.raw) return false;
  if (style.system) model.text().require_template();
  return model.text().has_template();
}

Prompt prompt_from_text(Model& model, std::string_view text, const PromptStyle& style) {
  require_utf8(text, "the prompt");
  if (!uses_template(model, style)) return {.tokens = model.encode(text), .is_continued = true};
  return prompt_from_conversation(model, {{"messages", Json::array({make_message("user", text)})}},
                                  style.system);
}

Prompt prompt_from_conversation(Model& model, Json conversation, const std::optional<std::string>& system) {
  const auto messages = conversation.find("messages");
  if (system && messages != conversation.end() && messages->is_array() &&
      !opens_with_system_message(*messages)) {
    messages->insert(messages->begin(), make_message("system", *system));
  }
  return {.tokens = model.text().encode_chat(conversation).ids};
}

}  // namespace assay
