#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.hpp"
#include "text/byte_range.hpp"

namespace assay {

struct RenderedChat {
  // To be tokenized without adding special tokens.
  std::string text;
  // The parts that came from the conversation. They stay text even where they spell a control token.
  std::vector<ByteRange> literal_ranges;
};

// A model's chat template with its named special tokens, rendered as `transformers` does. Any thread may use
// it.
class ChatTemplate {
 public:
  // The template that a checkpoint folder holds, if it has one.
  static std::optional<ChatTemplate> from_folder(const std::filesystem::path& folder);
  // The template in `file`, with the special tokens of the checkpoint in `folder`.
  static ChatTemplate from_file(const std::filesystem::path& file, const std::filesystem::path& folder);
  // `variables` is an object, such as {"bos_token": "<s>"}. `name` stands for the source in errors.
  static ChatTemplate from_source(std::string_view source, std::string_view name, const Json& variables);

  // `conversation` is an object with `messages` and optionally `tools`, `documents`, `chat_template_kwargs`
  // and `add_generation_prompt` (true if absent). Its shape is checked, and other keys are ignored.
  RenderedChat render(const Json& conversation) const;

 private:
  struct Compiled;
  explicit ChatTemplate(std::shared_ptr<const Compiled> compiled);

  std::shared_ptr<const Compiled> compiled_;
};

// The strings of the named special tokens (`eos_token`, ...) in a folder's tokenizer files, as an object.
Json read_special_tokens(const std::filesystem::path& folder);

}  // namespace assay
