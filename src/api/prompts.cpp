#include "api/prompts.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/trim.hpp"
#include "base/utf8.hpp"

namespace assay {
namespace {

bool opens_with_system_message(const Json& messages) {
  if (messages.empty() || !messages.front().is_object()) return false;
  const auto role = messages.front().find("role");
  return role != messages.front().end() && *role == "system";
}

void set_default_thinking(Json& conversation, bool thinking) {
  Json& variables = conversation["chat_template_kwargs"];
  if (variables.is_null() || variables.is_object()) variables.emplace("enable_thinking", thinking);
}

}  // namespace

Json make_message(std::string_view role, std::string_view content) {
  require_utf8(content, fmt::format("the {} message", role));
  return {{"role", role}, {"content", content}};
}

bool uses_template(Model& model, const PromptStyle& style) {
  if (style.raw) return false;
  if (style.system || style.thinking) model.text().require_template();
  return model.text().has_template();
}

Prompt prompt_from_text(Model& model, std::string_view text, const PromptStyle& style) {
  require_utf8(text, "the prompt");
  if (!uses_template(model, style)) return {.tokens = model.encode(text), .is_continued = true};
  return prompt_from_conversation(model, {{"messages", Json::array({make_message("user", text)})}}, style);
}

Prompt prompt_from_conversation(Model& model, Json conversation, const PromptStyle& style) {
  const auto messages = conversation.find("messages");
  if (style.system && messages != conversation.end() && messages->is_array() &&
      !opens_with_system_message(*messages)) {
    messages->insert(messages->begin(), make_message("system", *style.system));
  }
  if (style.thinking) set_default_thinking(conversation, *style.thinking);
  return {.tokens = model.text().encode_chat(conversation).ids, .is_chat = true};
}

std::optional<TokenId> find_turn_end(ModelText& text) {
  constexpr std::string_view kReply = "A reply to look for.";
  const Json messages =
      Json::array({make_message("user", "."), make_message("assistant", kReply), make_message("user", ".")});
  std::string chat;
  try {
    chat = text.encode_chat({{"messages", messages}}).text;
  } catch (const Error&) {
    return {};  // A template may take only one turn.
  }
  const size_t at = chat.find(kReply);
  if (at == chat.npos) return {};
  const std::vector<TokenId> rest = text.tokenizer().encode(
      trimmed(std::string_view(chat).substr(at + kReply.size())), {.add_special_tokens = false});
  if (rest.empty() || !text.tokenizer().is_special(rest.front())) return {};
  return rest.front();
}

}  // namespace assay
