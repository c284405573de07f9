#pragma once

#include <memory>
#include <span>
#include <string>

#include "text/tokenizer/tokenizer.hpp"

namespace assay {

// Decodes token by token. Each chunk is valid UTF-8, and the chunks join to Tokenizer::decode.
class StreamDecoder {
 public:
  // Text that continues `preceding` tokens keeps its leading space, which some decoders strip at the start.
  StreamDecoder(const Tokenizer& tokenizer, bool skip_special_tokens,
                std::span<const TokenId> preceding = {});
  StreamDecoder(StreamDecoder&&) noexcept;
  StreamDecoder& operator=(StreamDecoder&&) noexcept;
  ~StreamDecoder();

  // The text that this token settles. It may be empty.
  std::string push(TokenId id);
  // Whatever was held back, with U+FFFD for an unfinished character.
  std::string finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace assay
