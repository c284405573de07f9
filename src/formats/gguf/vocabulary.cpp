#include "formats/gguf/vocabulary.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.hpp"

namespace assay::gguf {
namespace {

// Not `</s>`, which is ordinary text in Qwen and Gemma. Where it ends a reply, it is the EOS.
constexpr auto kEndings =
    std::to_array<std::string_view>({"<|endoftext|>", "<|im_end|>", "<|end|>",  // GPT-2, Qwen, SmolLM and Phi
                                     "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>",              // Llama 3
                                     "<eos>", "<end_of_turn>", "<turn|>", "<|tool_response>"});  // Gemma

}  // namespace

std::optional<int64_t> token_with_role(const Metadata& metadata, std::string_view role) {
  const int64_t id = metadata.integer(fmt::format("tokenizer.ggml.{}_token_id", role), -1);
  const bool is_outside = id < 0 || (metadata.has(kTokensKey) && id >= metadata.count(kTokensKey));
  return is_outside ? std::nullopt : std::optional(id);
}

std::vector<int64_t> stop_tokens(const Metadata& metadata) {
  std::set<int64_t> ids;
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const auto id = token_with_role(metadata, role)) ids.insert(*id);
  }
  const std::vector<std::string_view> tokens = metadata.strings(kTokensKey);
  for (int64_t id = 0; id < std::ssize(tokens); ++id) {
    if (tokens[id].starts_with('<') && std::ranges::find(kEndings, tokens[id]) != kEndings.end())
      ids.insert(id);
  }
  return {ids.begin(), ids.end()};
}

}  // namespace assay::gguf
