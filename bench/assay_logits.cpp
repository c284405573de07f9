// Reads token ids from standard input, and writes assay's f32 logits after each to standard output.
// bench/quality_scores.py drives it.
//
//   assay_logits MODEL THREADS WEIGHTS ACTIVATIONS

#include <cstdio>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "api/model.hpp"
#include "base/error.hpp"

namespace {

// The prefix cache holds all but the last token, and a token's logits have the same bits either way.
std::vector<float> logits_after(assay::Model& model, std::vector<assay::TokenId> prompt) {
  const int vocabulary_size = model.info().vocabulary_size;
  std::vector<float> logits(vocabulary_size);
  assay::Engine& engine = model.engine();
  engine.submit({.prompt = std::move(prompt), .max_new_tokens = 1, .top_logits = vocabulary_size});
  while (!engine.idle()) {
    engine.step([&](const assay::Update& update) {
      if (update.finish == assay::FinishReason::error) assay::fail("{}", update.error);
      for (const auto& [id, logit] : update.top_logits) logits[id] = logit;
    });
  }
  return logits;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 5) assay::fail("usage: assay_logits MODEL THREADS WEIGHTS ACTIVATIONS");
    const std::vector<assay::TokenId> tokens(std::istream_iterator<assay::TokenId>(std::cin), {});
    assay::Model model(
        argv[1],
        {.threads = std::stoi(argv[2]),
         .policy = {.weights = argv[3], .activations = argv[4], .head = "full", .speculate = "off"}});
    model.load();
    for (int64_t count = 1; count <= std::ssize(tokens); ++count) {
      const std::vector<float> logits = logits_after(model, {tokens.begin(), tokens.begin() + count});
      if (std::fwrite(logits.data(), sizeof(float), logits.size(), stdout) != logits.size())
        assay::fail_with_errno("writing the logits");
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
