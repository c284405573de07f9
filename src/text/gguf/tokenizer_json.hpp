#pragma once

#include <string>

#include "formats/gguf/metadata.hpp"

namespace assay::gguf {

// The tokenizer.json that a file's keys stand for. Going through it gives both formats one reader, with one
// set of checks and limits.
std::string write_tokenizer_json(const Metadata& metadata);

}  // namespace assay::gguf
