#pragma once

namespace assay {

inline constexpr int kCacheLine = 64;

}  // namespace assay
