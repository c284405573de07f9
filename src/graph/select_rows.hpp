#pragma once

#include "graph/graph.hpp"

namespace assay {

// gather(x, rows), with the gather moved as early as it can go: whatever no KV write needs is computed for
// the chosen rows alone. For a decoder that is most of the last layer. x has a row for each token.
Value select_rows(Graph& graph, Value x, Value rows);

}  // namespace assay
