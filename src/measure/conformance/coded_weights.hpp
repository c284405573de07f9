#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/encoding.hpp"
#include "graph/graph.hpp"

namespace assay::conformance {

// A quantized tensor whose rows each pass through `edit`, one at a time, as they are read.
using EditRow = std::function<void(int64_t index, CodedRows& row)>;
Tensor edited(Tensor coded, EditRow edit);

// The codes of the lowest and the highest value.
uint8_t lowest_code(const Encoding& encoding);
uint8_t highest_code(const Encoding& encoding);

// Whether `node` is a matmul of either kind that may run on the codes of both its operands.
bool may_multiply_codes(const Graph& graph, const Node& node);

// Integer kernels split a weight into step * u + offset, with u unsigned, and sum the two parts apart. This
// is |step * u| + |offset| for each weight: the size at which they round.
std::vector<double> split_magnitudes(const Tensor& coded);

}  // namespace assay::conformance
