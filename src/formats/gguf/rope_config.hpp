#pragma once

#include "base/json_fwd.hpp"
#include "formats/gguf/model_keys.hpp"

// A file's RoPE as the `rope_parameters` of a config.
namespace assay::gguf {

// With any scaling that the keys or the tensors of factors give. Unless `may_be_partial`, the whole head
// turns.
Json read_rope(const ModelKeys& keys, bool may_be_partial = false);
// That of sliding layers in Gemma, which is never scaled.
Json read_local_rope(const ModelKeys& keys);
// That of global layers in Gemma 4, where rope_freqs.weight marks the pairs that stay still.
Json read_proportional_rope(const ModelKeys& keys);

}  // namespace assay::gguf
