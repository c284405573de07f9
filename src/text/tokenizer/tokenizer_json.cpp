#include "base/input_file.hpp"
#include "base/utf8.hpp"
#include "text/tokenizer/pipeline.hpp"

namespace assay {

using namespace tokenization;

Tokenizer Tokenizer::from_file(const std::filesystem::path& path) {
  std::string json = read_file(path, kMaxFileBytes);
  // simdjson checks UTF-8 as it parses, so only a file that may have a byte-order mark needs decoding.
  if (!json.starts_with('{')) json = decode_saved_text(std::move(json), path.string());
  return from_json(json, path.string());
}

Tokenizer Tokenizer::from_json(std::string_view json, std::string_view source) {
  const JsonDocument document(json, source);
  const JsonNode root = document.root();
  // The model comes first, since its type is the best reason to give for a refusal.
  std::unique_ptr<const Model> model = read_model(root["model"]);
  Normalizer normalizer = read_normalizer(root);
  AddedTokens added_tokens = read_added_tokens(root, model->vocabulary(), normalizer);
  return Tokenizer(std::make_shared<Pipeline>(Pipeline{.model = std::move(model),
                                                       .normalizer = std::move(normalizer),
                                                       .added_tokens = std::move(added_tokens),
                                                       .pre_tokenizer = read_pre_tokenizer(root),
                                                       .post_processor = read_post_processor(root),
                                                       .decoder = read_decoder(root)}));
}

}  // namespace assay
