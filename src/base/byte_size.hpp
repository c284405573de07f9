#pragma once

#include <cstdint>
#include <string>

namespace assay {

// For people to read, such as "257 MiB" or "1.11 GiB".
std::string format_bytes(int64_t bytes);

}  // namespace assay
