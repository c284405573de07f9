#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/dtype.hpp"
#include "base/encoding.hpp"

namespace assay::gguf {

struct TensorType {
  uint32_t id = 0;
  std::string_view name;  // Of its encoding in encodings::gguf_blocks, if it has one.
  int block_weights = 1;
  int block_bytes = 1;
  // A type that assay reads has one of these two.
  std::optional<DType> floats;
  // Fills `out`, which has its sizes, from the stored bytes of its rows.
  void (*unpack)(const uint8_t* blocks, CodedRows& out) = nullptr;

  bool is_supported() const { return floats || unpack != nullptr; }
};

// Null for an id that is newer than this table.
const TensorType* find_tensor_type(uint32_t id);

// In upper case, as GGUF's tools write them.
std::string display_name(const TensorType& type);
std::string supported_type_names();

}  // namespace assay::gguf
