#pragma once

#include "formats/gguf/gguf_model.hpp"

namespace assay::gguf {

// The model's tensors under their standard names, with the converter's changes undone. One that has no such
// name keeps its own, so that the family refuses it.
Checkpoint rename_tensors(const GgufModel& model);

}  // namespace assay::gguf
