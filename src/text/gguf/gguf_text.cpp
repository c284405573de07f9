#include "text/gguf/gguf_text.hpp"

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/utf8.hpp"
#include "formats/gguf/vocabulary.hpp"
#include "text/gguf/tokenizer_json.hpp"

namespace assay::gguf {

bool has_tokenizer(const Metadata& metadata) {
  const std::string_view model = metadata.string("tokenizer.ggml.model", "none");
  return model != "none" && model != "no_vocab";
}

Tokenizer read_tokenizer(const Metadata& metadata) {
  return Tokenizer::from_json(write_tokenizer_json(metadata), metadata.file());
}

Json read_special_tokens(const Metadata& metadata) {
  const std::vector<std::string_view> tokens = metadata.strings(kTokensKey);
  Json named = Json::object();
  for (const auto& [role, name] : {std::pair{"bos", "bos_token"},
                                   {"eos", "eos_token"},
                                   {"unknown", "unk_token"},
                                   {"seperator", "sep_token"},
                                   {"padding", "pad_token"},
                                   {"mask", "mask_token"}}) {
    const std::optional<int64_t> id = token_with_role(metadata, role);
    if (id && !tokens.empty()) named[name] = repair_utf8(tokens[*id]);
  }
  return named;
}

std::optional<ChatTemplate> read_template(const Metadata& metadata, std::string_view name) {
  const std::string key = fmt::format("tokenizer.chat_template{}{}", name.empty() ? "" : ".", name);
  if (!metadata.has(key)) return {};
  const std::string location = fmt::format("{}: {}", metadata.file(), key);
  require_utf8(metadata.string(key), location);
  return ChatTemplate::from_source(metadata.string(key), location, read_special_tokens(metadata));
}

}  // namespace assay::gguf
