#include "api/model_text.hpp"

#include <utility>

#include "api/model_files.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "formats/folder.hpp"

namespace assay {
namespace {

constexpr const char* kTokenizerFile = "tokenizer.json";

}  // namespace

ModelText::ModelText(ModelSource& source, std::optional<std::filesystem::path> template_file)
    : source_(source), template_file_(std::move(template_file)) {}

const std::filesystem::path& ModelText::folder() {
  if (!folder_) folder_ = source_.fetch(ModelPart::tokenizer);
  return *folder_;
}

bool ModelText::has_tokenizer() { return tokenizer_ || has_entry(folder() / kTokenizerFile); }

const Tokenizer& ModelText::tokenizer() {
  if (!has_tokenizer()) {
    throw Error({.file = folder().string(),
                 .found = "no tokenizer.json",
                 .remedy = "Add the model's tokenizer.json; without one, only --token-ids works."});
  }
  if (!tokenizer_fault_.empty()) throw Error(tokenizer_fault_);
  try {
    if (!tokenizer_) tokenizer_ = Tokenizer::from_file(folder() / kTokenizerFile);
  } catch (const Error& error) {
    tokenizer_fault_ = error.what();
    throw;
  }
  return *tokenizer_;
}

std::optional<TokenId> ModelText::end_token() {
  const Json tokens = read_special_tokens(folder());
  const auto end = tokens.find("eos_token");
  if (end == tokens.end() || !end->is_string()) return {};
  return tokenizer().id_of(end->get_ref<const std::string&>());
}

bool ModelText::has_template() {
  if (!looked_for_template_) {
    template_ = template_file_ ? ChatTemplate::from_file(*template_file_, folder())
                               : ChatTemplate::from_folder(folder());
    looked_for_template_ = true;
  }
  return template_.has_value();
}

void ModelText::require_template() {
  if (has_template()) return;
  throw Error({.file = folder().string(),
               .found = "no chat template, which a conversation or a system message needs",
               .remedy = "Use a chat model, or give a template with --chat-template."});
}

EncodedChat ModelText::encode_chat(const Json& conversation) {
  require_template();
  RenderedChat chat = template_->render(conversation);
  std::vector<TokenId> ids =
      tokenizer().encode(chat.text, {.add_special_tokens = false, .literal_ranges = chat.literal_ranges});
  return {std::move(chat.text), std::move(ids)};
}

}  // namespace assay
