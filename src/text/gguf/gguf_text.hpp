#pragma once

#include <optional>
#include <string_view>

#include "base/json_fwd.hpp"
#include "formats/gguf/metadata.hpp"
#include "text/chat/chat_template.hpp"
#include "text/tokenizer/tokenizer.hpp"

// The tokenizer and the chat templates in a GGUF file's keys.
namespace assay::gguf {

bool has_tokenizer(const Metadata& metadata);
// It gives the ids of the tokenizer.json from which the file was made.
Tokenizer read_tokenizer(const Metadata& metadata);

// As assay::read_special_tokens.
Json read_special_tokens(const Metadata& metadata);
// Without a name, the default template.
std::optional<ChatTemplate> read_template(const Metadata& metadata, std::string_view name = "");

}  // namespace assay::gguf
