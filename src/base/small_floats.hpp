#pragma once

#include <array>
#include <cstdint>

// The 4- and 8-bit numbers of quantized weights.
namespace assay {

// By code. Bit 3 is the sign.
inline constexpr std::array<float, 16> kE2m1Values = {0,     0.5F,  1,  1.5F,  2,  3,  4,  6,
                                                      -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
// The uneven levels of GGUF's IQ4 types.
inline constexpr std::array<int8_t, 16> kIq4Values = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                      1,    13,   25,  38,  53,  69,  89,  113};

inline constexpr float kE4m3Largest = 448;
// It has no infinity, and 0x7F and 0xFF are NaN.
float e4m3_to_float(uint8_t bits);
// To nearest, ties to even. Larger magnitudes become 448.
uint8_t float_to_e4m3(float value);

// 2^(bits - 127), and NaN for 0xFF.
float e8m0_to_float(uint8_t bits);
// For a value that e8m0_to_float gave.
uint8_t float_to_e8m0(float value);

}  // namespace assay
