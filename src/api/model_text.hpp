#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/model_source.hpp"
#include "text/chat/chat_template.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace assay {

struct EncodedChat {
  std::string text;
  std::vector<TokenId> ids;
};

// A model's tokenizer and chat template. Each is fetched and read when it is first asked for, so a fault in
// one stops only the work that needs it.
class ModelText {
 public:
  // `template_file` replaces the model's own template.
  ModelText(ModelSource& source, std::optional<std::filesystem::path> template_file);

  bool has_tokenizer();
  const Tokenizer& tokenizer();
  // The tokenizer's EOS, if it names one.
  std::optional<TokenId> end_token();

  bool has_template();
  void require_template();
  // `conversation` is as for ChatTemplate::render. The template writes the special tokens, so none is added,
  // and what the messages spell stays text.
  EncodedChat encode_chat(const Json& conversation);

 private:
  // Null unless the model is GGUF, and then there is no folder.
  const GgufModel* gguf_model();
  const std::filesystem::path& folder();
  // The one or the other, for messages.
  std::string place();
  Json special_tokens();
  void read_templates();

  ModelSource& source_;
  std::optional<std::filesystem::path> template_file_;
  std::shared_ptr<const GgufModel> gguf_;
  std::optional<std::filesystem::path> folder_;
  std::optional<Tokenizer> tokenizer_;
  std::string tokenizer_fault_;  // Kept, so that a batch does not parse a broken file once per line.
  std::optional<ChatTemplate> template_;
  std::optional<ChatTemplate> tool_template_;  // A GGUF file's. That of a folder is part of template_.
  bool looked_for_template_ = false;
};

}  // namespace assay
