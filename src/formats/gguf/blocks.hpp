#pragma once

#include <cstdint>
#include <cstring>

#include "base/dtype.hpp"
#include "base/encoding.hpp"
#include "base/small_floats.hpp"
#include "formats/gguf/metadata.hpp"

// The layout of each block type. Gigabytes pass through here at load, so every loop over codes has a fixed
// length and pointers that cannot alias, which lets the compiler vectorize it.
namespace assay::gguf {

// Where the next block's fields go. A layout advances those that its encoding has.
struct BlockFields {
  uint8_t* codes;
  float* scales;
  float* offsets;
  float* outer_scales;
  float* outer_offsets;
};

template <typename Layout>
void unpack_blocks(const uint8_t* blocks, CodedRows& out) {
  BlockFields next = {out.codes.data(), out.scales.data(), out.offsets.data(), out.outer_scales.data(),
                      out.outer_offsets.data()};
  for (int64_t left = std::ssize(out.codes) / Layout::kWeights; left > 0; --left) {
    Layout::unpack(blocks, next);
    blocks += Layout::kBytes;
    next.codes += Layout::kWeights;
  }
}

inline float half_at(const uint8_t* bytes) { return f16_to_float(load<uint16_t>(bytes)); }

// Byte j of kCount holds codes j and j + kCount.
template <int kCount>
void split_nibbles(const uint8_t* __restrict in, uint8_t* __restrict codes) {
  for (int j = 0; j < kCount; ++j) codes[j] = in[j] & 15;
  for (int j = 0; j < kCount; ++j) codes[j + kCount] = in[j] >> 4;
}

// Byte j of 32 holds a field of kBits for each of the codes j, j + 32, j + 64 and so on, lowest first. The
// field becomes the code's bits from kLowestBit. Bit 0 starts a code, and the others add to it.
template <int kBits, int kLowestBit>
void spread_fields(const uint8_t* __restrict in, uint8_t* __restrict codes) {
#pragma GCC unroll 8
  for (int run = 0; run < 8 / kBits; ++run, codes += 32) {
    for (int j = 0; j < 32; ++j) {
      const int field = in[j] >> (run * kBits) & ((1 << kBits) - 1);
      codes[j] = static_cast<uint8_t>((kLowestBit == 0 ? 0 : codes[j]) | field << kLowestBit);
    }
  }
}

// 32 codes of five bits: four bytes with a top bit for each, then the nibbles.
inline void unpack_five_bits(const uint8_t* __restrict in, uint8_t* __restrict codes) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  const auto top_bits = [](uint8_t bits) {
    const uint64_t bit_i_in_byte_i = bits * kEachByte & 0x8040201008040201;
    return (bit_i_in_byte_i + 0x7F * kEachByte) >> 3 & 0x10 * kEachByte;
  };
#pragma GCC unroll 4
  for (int eighth = 0; eighth < 4; ++eighth) {
    const uint64_t nibbles = load<uint64_t>(in + 4 + eighth % 2 * 8) >> (eighth / 2 * 4) & 15 * kEachByte;
    const uint64_t eight_codes = nibbles | top_bits(in[eighth]);
    std::memcpy(codes + 8 * eighth, &eight_codes, 8);
  }
}

struct Q40 {
  static constexpr int kWeights = 32, kBytes = 18;
  static void unpack(const uint8_t* in, BlockFields& out) {
    *out.scales++ = half_at(in);
    split_nibbles<16>(in + 2, out.codes);
  }
};

struct Q41 {
  static constexpr int kWeights = 32, kBytes = 20;
  static void unpack(const uint8_t* in, BlockFields& out) {
    *out.scales++ = half_at(in);
    *out.offsets++ = half_at(in + 2);
    split_nibbles<16>(in + 4, out.codes);
  }
};

struct Q50 {
  static constexpr int kWeights = 32, kBytes = 22;
  static void unpack(const uint8_t* in, BlockFields& out) {
    *out.scales++ = half_at(in);
    unpack_five_bits(in + 2, out.codes);
  }
};

struct Q51 {
  static constexpr int kWeights = 32, kBytes = 24;
  static void unpack(const uint8_t* in, BlockFields& out) {
    *out.scales++ = half_at(in);
    *out.offsets++ = half_at(in + 2);
    unpack_five_bits(in + 4, out.codes);
  }
};

struct Q80 {
  static constexpr int kWeights = 32, kBytes = 34;
  static void unpack(const uint8_t* in, BlockFields& out) {
    *out.scales++ = half_at(in);
    make_unsigned(in + 2, out.codes);
  }
  static void make_unsigned(const uint8_t* __restrict in, uint8_t* __restrict codes) {
    for (int j = 0; j < kWeights; ++j) codes[j] = in[j] ^ 0x80;
  }
};

struct Mxfp4 {
  static constexpr int kWeights = 32, kBytes = 17;
  static void unpack(const uint8_t* in, BlockFields& out) {
    *out.scales++ = e8m0_to_float(in[0]);
    uint8_t* const codes = out.codes;
    split_nibbles<16>(in + 1, codes);
    // GGUF reads the code of minus zero as plus zero.
    for (int j = 0; j < kWeights; ++j) codes[j] = codes[j] == 8 ? 0 : codes[j];
  }
};

// Scale and minimum nibbles [16], codes [64], d, dmin.
struct Q2K {
  static constexpr int kWeights = 256, kBytes = 84;
  static void unpack(const uint8_t* in, BlockFields& out) {
    for (int group = 0; group < 16; ++group) {
      *out.scales++ = static_cast<float>(in[group] & 15);
      *out.offsets++ = static_cast<float>(in[group] >> 4);
    }
    for (int half = 0; half < 2; ++half) spread_fields<2, 0>(in + 16 + 32 * half, out.codes + 128 * half);
    *out.outer_scales++ = half_at(in + 80);
    *out.outer_offsets++ = -half_at(in + 82);
  }
};

// Top bits [32], low bits [64], the scales' low nibbles [8] and top bits [4], d.
struct Q3K {
  static constexpr int kWeights = 256, kBytes = 110;
  static void unpack(const uint8_t* in, BlockFields& out) {
    for (int half = 0; half < 2; ++half) spread_fields<2, 0>(in + 32 + 32 * half, out.codes + 128 * half);
    spread_fields<1, 2>(in, out.codes);
#pragma GCC unroll 16
    for (int group = 0; group < 16; ++group) {
      const int low = in[96 + group % 8] >> (group / 8 * 4) & 15;
      const int top = in[104 + group % 4] >> (group / 4 * 2) & 3;
      *out.scales++ = static_cast<float>((low | top << 4) - 32);
    }
    *out.outer_scales++ = half_at(in + 108);
  }
};

// What Q4_K and Q5_K share: d, dmin, and eight scales and minimums of six bits in 12 bytes; and the nibbles.
inline void unpack_six_bit_groups(const uint8_t* in, const uint8_t* nibbles, BlockFields& out) {
  *out.outer_scales++ = half_at(in);
  *out.outer_offsets++ = -half_at(in + 2);
  for (int j = 0; j < 4; ++j) {
    const int scale = in[4 + j], minimum = in[8 + j], later = in[12 + j];
    out.scales[j] = static_cast<float>(scale & 63);
    out.offsets[j] = static_cast<float>(minimum & 63);
    out.scales[j + 4] = static_cast<float>((later & 15) | scale >> 6 << 4);
    out.offsets[j + 4] = static_cast<float>(later >> 4 | minimum >> 6 << 4);
    split_nibbles<32>(nibbles + 32 * j, out.codes + 64 * j);
  }
  out.scales += 8;
  out.offsets += 8;
}

struct Q4K {
  static constexpr int kWeights = 256, kBytes = 144;
  static void unpack(const uint8_t* in, BlockFields& out) { unpack_six_bit_groups(in, in + 16, out); }
};

struct Q5K {
  static constexpr int kWeights = 256, kBytes = 176;
  static void unpack(const uint8_t* in, BlockFields& out) {
    unpack_six_bit_groups(in, in + 48, out);
    spread_fields<1, 4>(in + 16, out.codes);
  }
};

// Nibbles [128], top bits [64], signed scales [16], d.
struct Q6K {
  static constexpr int kWeights = 256, kBytes = 210;
  static void unpack(const uint8_t* in, BlockFields& out) {
    for (int half = 0; half < 2; ++half) {
      split_nibbles<64>(in + 64 * half, out.codes + 128 * half);
      spread_fields<2, 4>(in + 128 + 32 * half, out.codes + 128 * half);
    }
    for (int group = 0; group < 16; ++group) *out.scales++ = static_cast<int8_t>(in[192 + group]);
    *out.outer_scales++ = half_at(in + 208);
  }
};

// d, the scales' top bits [2] and low nibbles [4], codes [128].
struct Iq4Xs {
  static constexpr int kWeights = 256, kBytes = 136;
  static void unpack(const uint8_t* in, BlockFields& out) {
    *out.outer_scales++ = half_at(in);
    const uint32_t tops = load<uint16_t>(in + 2);
    const auto lows = load<uint32_t>(in + 4);
    for (int group = 0; group < 8; ++group) {
      *out.scales++ = static_cast<float>((lows >> (4 * group) & 15) | (tops >> (2 * group) & 3) << 4) - 32;
      split_nibbles<16>(in + 8 + 16 * group, out.codes + 32 * group);
    }
  }
};

}  // namespace assay::gguf
