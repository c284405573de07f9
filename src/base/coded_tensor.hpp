#pragma once

#include <string>

#include "base/encoding.hpp"
#include "base/tensor_source.hpp"

namespace assay {

// A quantized tensor of rank 2 or more. A format supplies `unpack`, and the rest follows from it.
class CodedTensor : public TensorSource {
 public:
  // For error messages.
  struct Origin {
    std::string file;
    std::string tensor;
  };

  CodedTensor(Encoding encoding, std::vector<int64_t> shape, Origin origin);

  const Encoding* encoding() const final { return &encoding_; }
  void read(const Block& block, std::byte* out) const final;
  // A scale, an offset or an FP8 code that is not finite is an error, and so is a divisor of zero.
  void read_coded(int64_t first_row, int64_t count, CodedRows& out) const final;

 private:
  // `out` already has its sizes. Any thread may call it.
  virtual void unpack(int64_t first_row, CodedRows& out) const = 0;

  Encoding encoding_;
  Origin origin_;
};

// Seeded codes and scales, made when they are read. The values lie in about +- radius.
Tensor random_coded_tensor(Encoding encoding, std::vector<int64_t> shape, uint64_t seed, float radius);

}  // namespace assay
