#include "text/tokenizer/tiny_tokenizers.hpp"

#include "base/json.hpp"
#include "support/files.hpp"

namespace assay::test {

Tokenizer tiny_tokenizer(std::string_view style, std::string_view patch) {
  Json document = read_json_file(fixture("tokenizer") / style / "tokenizer.json");
  Json changes = parse_json(patch, "patch");
  document["model"].update(changes.value("model", Json::object()));
  changes.erase("model");
  document.update(changes);
  return Tokenizer::from_json(document.dump(), "tiny.json");
}

std::vector<TokenId> ids_of(const Tokenizer& tokenizer, std::initializer_list<std::string_view> pieces) {
  std::vector<TokenId> ids;
  for (const std::string_view piece : pieces) ids.push_back(tokenizer.id_of(piece).value());
  return ids;
}

}  // namespace assay::test
