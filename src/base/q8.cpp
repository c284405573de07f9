#include "base/q8.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace assay {

float encode_q8_block(std::span<const float> block, int8_t* codes) {
  uint32_t largest_bits = 0;  // As an integer, a NaN is above every number.
  for (const float x : block) largest_bits = std::max(largest_bits, std::bit_cast<uint32_t>(std::fabs(x)));
  const auto largest = std::bit_cast<float>(largest_bits);
  const bool is_coded = largest >= kQ8Negligible && std::isfinite(largest);
  for (const float x : block) {
    *codes++ = static_cast<int8_t>(is_coded ? std::nearbyint(x * (kQ8Largest / largest)) : 0.0F);
  }
  return largest / kQ8Largest;
}

void round_to_q8(std::span<float> row) {
  for (size_t first = 0; first < row.size(); first += kQ8Block) {
    const std::span<float> block = row.subspan(first, std::min<size_t>(kQ8Block, row.size() - first));
    std::array<int8_t, kQ8Block> codes{};
    const float scale = encode_q8_block(block, codes.data());
    for (size_t i = 0; i < block.size(); ++i) block[i] = scale * static_cast<float>(codes[i]);
  }
}

}  // namespace assay
