#pragma once

#include "base/encoding.hpp"
#include "formats/quantized/module.hpp"

// The weights of AWQ and GPTQ, which are stored [K, N] as qweight, with qzeros and scales for each group.
namespace assay::quantized {

enum class ColumnPacking {
  awq,      // A word holds eight outputs of one input, in the order 0, 2, 4, 6, 1, 3, 5, 7.
  gptq,     // Each output's codes are a bit stream down its column. Zero points are stored less one.
  gptq_v2,  // The same, with zero points as they are.
};

bool has_packed_columns(const Module& module);

// Takes those three parts. The scales keep the type that the file gives them.
Tensor take_packed_columns(Module& module, Encoding encoding, ColumnPacking packing);

}  // namespace assay::quantized
