#pragma once

#include <cstdint>
#include <span>

// DType::q8, the type of int8 activations and of the 8-bit KV cache. A row is cut into blocks, of which the
// last may be short. A block is one f32 scale and codes in [-127, 127], and a value is scale * code.
namespace assay {

inline constexpr int kQ8Block = 32;
inline constexpr float kQ8Largest = 127;
// A block whose magnitudes are all below this has codes of zero, since its multiplier could overflow.
inline constexpr float kQ8Negligible = 0x1p-120F;

// With m the block's largest magnitude, the scale is m / 127, and a code is x * (127 / m) rounded to nearest,
// ties to even. If the block holds a NaN or an infinity, the codes are zero and the scale is not finite.
// Returns the scale.
float encode_q8_block(std::span<const float> block, int8_t* codes);

// Replaces each value of a row by scale * code.
void round_to_q8(std::span<float> row);

}  // namespace assay
