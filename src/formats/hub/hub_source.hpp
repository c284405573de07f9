#pragma once

#include <memory>

#include "formats/hub/model_id.hpp"
#include "formats/hub/settings.hpp"
#include "formats/model_source.hpp"

namespace assay::hub {

// Settles on the commit from which every file will come. For a cached model that takes one request, or none
// if the revision is a commit or the settings are offline.
std::unique_ptr<ModelSource> open_model(const ModelId& model, const Settings& settings,
                                        DownloadEvents events);

}  // namespace assay::hub
