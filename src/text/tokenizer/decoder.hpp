#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "text/tokenizer/json_node.hpp"

namespace assay::tokenization {

// One step from pieces to text, with the state of one stream. All that goes in or out is valid UTF-8.
class DecodeStage {
 public:
  using Emit = FunctionRef<void(std::string_view)>;

  virtual ~DecodeStage() = default;

  virtual void push(std::string_view piece, Emit emit) = 0;
  // Emits what is held back, as at the end of the text. Pieces pushed later continue that text.
  virtual void flush(Emit) {}
};

// Makes the stages for a new stream. Their output, joined, is the text.
using Decoder = std::vector<std::function<std::unique_ptr<DecodeStage>()>>;

Decoder read_decoder(JsonNode root);

}  // namespace assay::tokenization
