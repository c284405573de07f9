#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/gguf/metadata.hpp"

// What both the config and the tokenizer need to know of a file's vocabulary.
namespace assay::gguf {

inline constexpr std::string_view kTokensKey = "tokenizer.ggml.tokens";

// The id under tokenizer.ggml.ROLE_token_id, unless it is absent or lies outside the vocabulary, as the -1 of
// some converters does.
std::optional<int64_t> token_with_role(const Metadata& metadata, std::string_view role);

// The tokens that end a reply, sorted. Files name only one or two, so the others are known by their text.
std::vector<int64_t> stop_tokens(const Metadata& metadata);

}  // namespace assay::gguf
