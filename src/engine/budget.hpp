#pragma once

#include <cstdint>
#include <optional>

#include "graph/backend.hpp"
#include "models/decoder.hpp"

namespace assay {

struct EngineOptions {
  DType kv = DType::f16;
  ActivationChoice activations = DType::f32;
  WeightChoice weights;
  std::optional<int64_t> memory_bytes;  // By default, what RAM and the cgroup leave free.
  std::optional<int> context;           // By default the model's, or what fits.
  std::optional<int> prefill_chunk;     // The most tokens in one step.
  int max_sequences = 1;                // Requests that run at once, pages permitting. Others wait.
  bool scores_prompts = false;          // Makes room for many rows of logits in a step.
  bool prefix_cache = true;

  DecoderOptions for_decoder(int tokens, int page_tokens) const {
    return {.context = tokens,
            .page_tokens = page_tokens,
            .kv = kv,
            .activations = activations,
            .weights = weights};
  }
};

// Throws an error that names the first option that is out of range.
void validate(const EngineOptions& options, const DecoderInfo& model);

// How the memory is shared out.
struct Budget {
  DecoderInfo model;
  int context = 0;
  Capacity capacity;
  Footprint footprint;
  int64_t memory_bytes = 0;      // The whole budget.
  int64_t context_kv_bytes = 0;  // The pages of one sequence that fills the context.
  int64_t cached_pages = 0;      // Of each group: idle prefixes beyond these are evicted before memory grows.
};

// Reads no weights. What cannot fit is an error that gives the sizes.
Budget plan_budget(const Backend& backend, const ModelFiles& model, const EngineOptions& options);

}  // namespace assay
