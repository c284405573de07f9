#include "text/tokenizer/stream_decoder.hpp"

#include <utility>
#include <vector>

#include "text/tokenizer/pipeline.hpp"

namespace assay {

struct StreamDecoder::State {
  // Hands `piece` to the stages from `first` on.
  void feed(size_t first, std::string_view piece) {
    if (first == stages.size()) {
      settled += piece;
    } else {
      stages[first]->push(piece, [&](std::string_view out) { feed(first + 1, out); });
    }
  }

  Tokenizer tokenizer;
  bool skip_special_tokens;
  std::vector<std::unique_ptr<tokenization::DecodeStage>> stages;
  std::string settled;
};

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer, bool skip_special_tokens,
                             std::span<const TokenId> preceding)
    : state_(std::make_unique<State>(
          State{.tokenizer = tokenizer, .skip_special_tokens = skip_special_tokens})) {
  for (const auto& make_stage : tokenizer.pipeline_->decoder) state_->stages.push_back(make_stage());
  if (preceding.empty()) return;
  for (const TokenId id : preceding) push(id);
  finish();
}

StreamDecoder::StreamDecoder(StreamDecoder&&) noexcept = default;
StreamDecoder& StreamDecoder::operator=(StreamDecoder&&) noexcept = default;
StreamDecoder::~StreamDecoder() = default;

std::string StreamDecoder::push(TokenId id) {
  const std::optional<std::string_view> piece = state_->tokenizer.piece(id);
  if (!piece || (state_->skip_special_tokens && state_->tokenizer.is_special(id))) return {};
  state_->feed(0, *piece);
  return std::exchange(state_->settled, {});
}

std::string StreamDecoder::finish() {
  for (size_t i = 0; i < state_->stages.size(); ++i) {
    state_->stages[i]->flush([&](std::string_view out) { state_->feed(i + 1, out); });
  }
  return std::exchange(state_->settled, {});
}

}  // namespace assay
