#include <cstdint>
#include <cstdlib>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/utf8.hpp"
#include "text/chat/conversation.hpp"
#include "text/chat/jinja/template.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace assay;
  constexpr std::string_view kConversation = R"({
    "messages": [{"role": "user", "content": " a é\n🌅"}, {"role": "assistant", "content": null}],
    "tools": [{"name": "f", "parameters": {"a": [1, 2.5, true, null]}}]})";
  static const TemplateInput conversation =
      read_conversation(parse_json(kConversation, "fuzz"), StringArguments::parsed);
  try {
    const jinja::Template parsed({reinterpret_cast<const char*>(data), size}, "fuzz");
    const jinja::Rendering rendering =
        parsed.render(conversation.variables, {.steps = 20'000, .bytes = 1 << 20});
    if (find_invalid_utf8(rendering.text) != std::string_view::npos) std::abort();
  } catch (const Error& refusal) {
    if (!std::string_view(refusal.what()).starts_with("fuzz")) std::abort();
  }
  return 0;
}
