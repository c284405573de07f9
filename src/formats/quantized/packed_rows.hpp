#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/encoding.hpp"
#include "formats/quantized/dialect.hpp"
#include "formats/stored_tensor.hpp"

// Weights that are stored [..., N, K], with each row's codes in one bit stream. That is every dialect but
// AWQ and GPTQ.
namespace assay::quantized {

// One way in which the settings let a module be stored.
struct Scheme {
  Encoding encoding;  // Float scales take the type that the file gives them.
  std::string_view code_dtype;
  int block_rows = 1;  // How many rows share their scales, or ScaleGrid::kAllRows.

  bool operator==(const Scheme&) const = default;
};

// The schemes of a checkpoint. Settings name modules in many spellings, so a module's tensors choose among
// them.
class Schemes {
 public:
  Schemes() = default;
  explicit Schemes(Scheme only) : list_{std::move(only)} {}

  // `settings` is blamed if there are too many.
  void add(const Scheme& scheme, const ConfigFile& settings);
  // E4M3 codes with a float scale for the tensor, or for each row.
  void add_plain_fp8(const ConfigFile& settings);
  const std::vector<Scheme>& list() const { return list_; }

 private:
  std::vector<Scheme> list_;
};

// Those that the encoding has no use for must not exist.
struct RowParts {
  StoredTensor codes;
  StoredTensor scales;
  // Added offsets are laid out as the scales are. Zero points are I32 [N * bits / 32, groups], with a bit
  // stream down each column.
  StoredTensor offsets;
  StoredTensor tensor_scale;
  int64_t columns = 0;  // Given only if a row may end in padding.
};

// The weight, under the first scheme that its parts fit. If they fit none, the error is that of the closest.
Tensor packed_rows(const Schemes& schemes, const RowParts& parts);

}  // namespace assay::quantized
