#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"
#include "formats/config_file.hpp"
#include "graph/graph.hpp"
#include "models/precision.hpp"

namespace assay {

// What config.json says about a decoder.
struct DecoderInfo {
  std::string family;
  int vocabulary_size = 0;
  int layers = 0;
  int hidden_size = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int mlp_size = 0;
  int max_context = 0;
  int default_context = 0;  // Less than max_context where a longer one changes the RoPE frequencies.
};

struct DecoderOptions {
  int context = 0;  // From 1 to max_context.
  int page_tokens = 0;
  DType kv = DType::f16;
  ActivationChoice activations = DType::f32;
  WeightChoice weights;
};

// The layers that share a page table. Its index in DecoderPorts::kv_groups is their KvLayer::group.
struct KvGroup {
  int window = 0;    // Zero if the layers see every position.
  Value page_table;  // [sequences, ceil(context / page_tokens)] i32
};

// The values through which the engine drives a decoder.
struct DecoderPorts {
  Value tokens;       // [tokens] i32
  Value positions;    // [tokens] i32
  Value sequences;    // [tokens] i32: each token's row of the page tables
  Value output_rows;  // [outputs] i32: the tokens whose logits are wanted
  std::vector<KvGroup> kv_groups;
  Value logits;  // [outputs, vocabulary_size]
};

// A matrix, or a stack of them, in the format that the options give its role. A fused layer is whole.
struct ChosenMatrix {
  std::string module;  // Experts are named "....experts.up_proj", however they are stored.
  Role role = Role::none;
  Tensor tensor;
};

struct Decoder {
  Graph graph;
  DecoderPorts ports;
  std::vector<ChosenMatrix> matrices;  // A table that embed and head share is here once, as embed's.
};

// A config with its weights. Without a checkpoint they are seeded random values in the config's dtype.
struct ModelFiles {
  ConfigFile config;
  std::optional<Checkpoint> checkpoint;

  // Whether a tied head that is stored beside the embedding is a copy of it. Finding out reads both, so the
  // first build leaves the answer for the others.
  enum class StoredHead { not_compared, copy, distinct };
  std::shared_ptr<std::atomic<StoredHead>> stored_head = std::make_shared<std::atomic<StoredHead>>();
};

// Refuses an unknown family, and by name any value that would change the math and is not implemented.
DecoderInfo describe_decoder(const ConfigFile& config);

// Refuses a tensor that is missing or that contradicts the config. Reads no weights, except for stored_head.
Decoder build_decoder(const ModelFiles& model, const DecoderOptions& options);

}  // namespace assay
