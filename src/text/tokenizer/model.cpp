#include "text/tokenizer/model.hpp"

#include "base/error.hpp"
#include "text/tokenizer/bpe.hpp"
#include "text/tokenizer/limits.hpp"

namespace assay::tokenization {
namespace {

// Old files have no type, so the fields tell it.
std::string_view type_of(JsonNode model) {
  if (const auto type = model.find("type")) return type->string();
  if (model.find("merges")) return "BPE";
  if (model["vocab"].is_array()) return "Unigram";
  return model.find("max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

}  // namespace

std::unique_ptr<const Model> read_model(JsonNode node) {
  const std::string_view type = type_of(node);
  if (type == "BPE") return read_bpe(node);
  node.refuse(fmt::format("type {}, which is not supported", in_quotes(type)), "Use a BPE tokenizer.");
}

Vocabulary read_vocabulary(JsonNode node) {
  const size_t size = node.member_count();
  if (size > kMaxTokenId + 1)
    node.refuse(fmt::format("{} tokens, over the limit of {}", size, kMaxTokenId + 1));
  Vocabulary vocabulary(size);
  std::vector<std::pair<std::string_view, JsonNode>> batch;
  const auto add_batch = [&] {
    for (const auto& [piece, value] : batch) {
      const TokenId id = value.token_id();
      if (const auto other = vocabulary.piece(id)) {
        value.refuse(fmt::format("id {}, which also belongs to {}", id, in_quotes(*other)));
      }
      vocabulary.add(piece, id);
    }
    batch.clear();
  };
  node.for_each_member([&](std::string_view piece, JsonNode value) {
    vocabulary.prefetch(piece);
    batch.emplace_back(piece, value);
    if (batch.size() == kBatchKeys) add_batch();
  });
  add_batch();
  return vocabulary;
}

}  // namespace assay::tokenization
