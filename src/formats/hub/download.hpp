#pragma once

#include <string>

#include "formats/hub/cache.hpp"
#include "formats/hub/client.hpp"

namespace assay::hub {

// Puts `file` into the commit's snapshot. One process downloads it while any others wait. It grows in
// blobs/TAG.incomplete, where a later run resumes, and takes its final name only once its checksum is right.
void download_to_cache(Client& client, const Cache& cache, const std::string& commit, const RemoteFile& file,
                       const DownloadEvents& events);

}  // namespace assay::hub
