#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/tensor_source.hpp"
#include "base/thread_pool.hpp"

namespace assay {

struct NamedTensor {
  std::string name;  // That of a quantized tensor ends in ".weight".
  Tensor tensor;
};

struct WriteOptions {
  // The model's folder. Its config.json, with new quantization settings, and its tokenizer, templates and
  // licence are copied.
  std::filesystem::path source;
  // An empty folder, or a new name in one that exists.
  std::filesystem::path destination;
  // Makes the config say that the head is not the embedding.
  bool unties_head = false;
  // A shard is larger only if it holds a single tensor.
  int64_t shard_bytes = int64_t{4} << 30;
  // Called on the calling thread, with bytes of tensor data. It may throw.
  std::function<void(int64_t done, int64_t total)> progress;
};

// Writes a safetensors checkpoint, in the dialect that the encodings call for:
//
//   MLX                 affine in groups of 32, 64 or 128, mxfp4, mxfp8, and nvfp4(TensorScale::none)
//   compressed-tensors  nvfp4(TensorScale::divides), and fp8
//   ModelOpt            nvfp4(TensorScale::multiplies), and beside it fp8 with an f32 scale for each row
//
// The last two hold only matrices, each with one tensor scale.
// Names are kept, so experts must already be named and stacked, or split, as the dialect's tools expect.
// Each row is read once, on some thread of the pool, which holds about a million weights at a time.
//
// The folder appears whole or not at all. Returns false if Ctrl-C stopped the work.
[[nodiscard]] bool write_checkpoint(const std::vector<NamedTensor>& tensors, const WriteOptions& options,
                                    ThreadPool& pool);

}  // namespace assay
