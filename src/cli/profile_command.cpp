#include "base/error.hpp"
#include "cli/commands.hpp"

namespace assay::cli {

int run_profile(const ProfileOptions& /*options*/) { fail("this build does not have `profile`"); }

}  // namespace assay::cli
