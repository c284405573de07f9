#pragma once

#include <vector>

#include "base/tensor_source.hpp"

namespace assay {

class Model;

// A model's output head as it is stored, and what went into and came out of it at each step of a generation.
struct CapturedHead {
  Tensor gain;
  Tensor norm_bias;  // Null for an RMS norm.
  float eps = 0;
  Tensor weight;
  std::vector<std::vector<float>> hidden;  // Before the norm.
  std::vector<std::vector<float>> logits;
};

// Loads the model and continues a fixed text greedily, for `steps` tokens or until the context is full.
CapturedHead capture_head(Model& model, int steps);

}  // namespace assay
