#pragma once

#include <vector>

#include "base/token.hpp"
#include "text/tokenizer/json_node.hpp"

namespace assay::tokenization {

// The special tokens that go around a text.
struct PostProcessor {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

PostProcessor read_post_processor(JsonNode root);

}  // namespace assay::tokenization
