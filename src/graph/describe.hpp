#pragma once

#include <span>
#include <string>

#include "graph/launch.hpp"

namespace assay {

// One line for each node, such as "%2 = matmul(%0, %1): f32 [tokens, 8]".
std::string describe(const Graph& graph);
// One line for each launch, such as "%3 = matmul_f32xf32(%0, %1): matmul %2, activate %3".
std::string describe(const Graph& graph, std::span<const Launch> launches);

}  // namespace assay
