#include "base/error.hpp"
#include "cli/commands.hpp"

namespace assay::cli {

int run_compare(const CompareOptions& /*options*/) { fail("this build does not have `compare`"); }

}  // namespace assay::cli
