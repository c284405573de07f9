#pragma once

#include "cli/options.hpp"

namespace assay::cli {

// `assay bench`. Returns the exit status.
int run_bench(const BenchOptions& options);

}  // namespace assay::cli
