#pragma once

#include <optional>
#include <string>

namespace assay {

// The variable's value. An empty one counts as unset.
std::optional<std::string> environment_variable(const char* name);

}  // namespace assay
