#pragma once

#include <cstdint>
#include <string_view>

#include "base/json_fwd.hpp"
#include "text/chat/jinja/value.hpp"

namespace assay {

// A JSON value as a template sees it, with all its strings and keys of one origin. Errors name `field`.
jinja::Value to_template_value(const Json& json, jinja::Origin origin, std::string_view field);

// How a template gets a tool call's `arguments` that came as JSON in a string.
enum class StringArguments { parsed, kept };

struct TemplateInput {
  jinja::Dict variables;
  bool has_tools = false;
  bool has_string_arguments = false;
  // About the length of its JSON.
  int64_t bytes = 0;
};

// Checks the shape of a conversation, and makes a template's variables from it.
TemplateInput read_conversation(const Json& conversation, StringArguments string_arguments);

}  // namespace assay
