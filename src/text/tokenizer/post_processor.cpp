#include "text/tokenizer/post_processor.hpp"

#include "base/error.hpp"
#include "text/tokenizer/limits.hpp"

namespace assay::tokenization {
namespace {

PostProcessor read_template(JsonNode node) {
  PostProcessor result;
  int text_count = 0;
  // Each item is looked up among all special tokens, even if it then adds no id.
  if (const size_t count = node["single"].element_count(); count > 2 * kMaxTemplateTokens + 1) {
    node["single"].refuse(
        fmt::format("{} items, over the limit of {} on each side of the text", count, kMaxTemplateTokens));
  }
  node["single"].for_each_element([&](JsonNode item) {
    if (const auto text = item.find("Sequence")) {
      if ((*text)["id"].string() != "A") (*text)["id"].refuse_name("sequence A in its single template");
      ++text_count;
      return;
    }
    std::vector<TokenId>& side = text_count == 0 ? result.before : result.after;
    node["special_tokens"][item["SpecialToken"]["id"].string()]["ids"].for_each_element(
        [&](JsonNode id) { side.push_back(id.token_id()); });
    if (side.size() > kMaxTemplateTokens) {
      item.refuse(fmt::format("more tokens than the limit of {}", kMaxTemplateTokens));
    }
  });
  if (text_count != 1)
    node["single"].refuse(fmt::format("the text {} times where it belongs once", text_count));
  return result;
}

PostProcessor read_stage(std::string_view type, JsonNode node) {
  if (type == "ByteLevel") return {};  // It only trims offsets.
  if (type == "TemplateProcessing") return read_template(node);
  if (type == "RobertaProcessing" || type == "BertProcessing") {
    return {.before = {node["cls"].pair()[1].token_id()}, .after = {node["sep"].pair()[1].token_id()}};
  }
  node["type"].refuse_name("TemplateProcessing, ByteLevel, RobertaProcessing or BertProcessing");
}

}  // namespace

PostProcessor read_post_processor(JsonNode root) {
  PostProcessor result;
  const auto wrap = [&](std::string_view type, JsonNode node) {
    const PostProcessor outer = read_stage(type, node);
    result.before.insert(result.before.begin(), outer.before.begin(), outer.before.end());
    result.after.insert(result.after.end(), outer.after.begin(), outer.after.end());
  };
  if (const auto node = root.find("post_processor")) for_each_stage(*node, "processors", wrap);
  return result;
}

}  // namespace assay::tokenization
