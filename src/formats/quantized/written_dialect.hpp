#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/encoding.hpp"
#include "base/json_fwd.hpp"
#include "formats/quantized/writer.hpp"

// What the writer needs to know of the dialects that it writes.
namespace assay::quantized {

enum class WrittenDialect { floats, mlx, compressed_tensors, modelopt };

// A stored tensor that holds one field of a tensor.
struct WrittenPart {
  enum class Field { values, codes, scales, offsets, tensor_scale };

  Field field = Field::values;
  std::string name;
  std::string_view dtype;
  int64_t element_bytes = 0;
  std::vector<int64_t> shape;

  int64_t bytes() const;
};

// It is an error if no one dialect holds all the tensors.
WrittenDialect choose_dialect(const std::vector<NamedTensor>& tensors);

std::vector<WrittenPart> parts_of(const NamedTensor& named, WrittenDialect dialect);

// The stored form of some rows' field. That of the tensor scale is the first row's.
std::vector<std::byte> pack_field(WrittenPart::Field field, const Encoding& encoding, const CodedRows& rows);

// Replaces the quantization settings in a config.json.
void write_settings(const std::vector<NamedTensor>& tensors, WrittenDialect dialect, Json& config);

}  // namespace assay::quantized
