#pragma once

#include <string>

#include "formats/hub/http.hpp"
#include "formats/hub/model_id.hpp"
#include "formats/hub/settings.hpp"

namespace assay::hub {

// Why a request about `model` did not succeed, and what the user can do about it.
std::string explain_refusal(const Response& response, const ModelId& model, const Settings& settings);

}  // namespace assay::hub
