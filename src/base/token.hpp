#pragma once

#include <cstdint>

namespace assay {

using TokenId = int32_t;

}  // namespace assay
