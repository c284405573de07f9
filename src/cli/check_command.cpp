#include "base/error.hpp"
#include "cli/commands.hpp"

namespace assay::cli {

int run_check(const CheckOptions& /*options*/) { fail("this build does not have `check`"); }

}  // namespace assay::cli
