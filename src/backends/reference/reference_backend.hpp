#pragma once

#include <memory>

#include "graph/backend.hpp"

namespace assay {

// The oracle: it interprets the unfused graph on one thread, with f64 sums, in the plainest code.
std::unique_ptr<Backend> make_reference_backend(int page_tokens = 16);

}  // namespace assay
