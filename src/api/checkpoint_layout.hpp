#pragma once

#include <vector>

#include "formats/quantized/writer.hpp"
#include "models/decoder.hpp"

namespace assay {

// Refuses matrices that no one format can hold, and a model in which none is quantized.
void require_one_format(const Decoder& decoder);

// Whether the head is a matrix of its own, as it also is when a tied table was given two formats.
bool has_own_head(const Decoder& decoder);

// The tensors of `source`, with the decoder's matrices in place of their own, named and stacked as the tools
// of their format expect.
std::vector<NamedTensor> lay_out(const Checkpoint& source, const Decoder& decoder);

}  // namespace assay
