#pragma once

#include <memory>
#include <vector>

#include "graph/backend.hpp"
#include "models/decoder.hpp"

namespace assay::test {

// One sequence on a decoder's graph driven without the engine.
class Sequence {
 public:
  // With f32 KV.
  Sequence(Backend& backend, const ModelFiles& model, int context);
  // The size of a page is the back end's.
  Sequence(Backend& backend, const ModelFiles& model, DecoderOptions options);

  // Appends the tokens, and returns the logits that follow the last.
  std::vector<float> feed(const std::vector<int32_t>& tokens);

 private:
  DecoderPorts ports_;
  std::unique_ptr<Program> program_;
  int32_t length_ = 0;
};

// The logits after a short fixed prompt, on the reference back end.
std::vector<float> sample_logits(const ModelFiles& model);

}  // namespace assay::test
