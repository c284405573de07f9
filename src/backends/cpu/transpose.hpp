#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "base/arithmetic.hpp"

namespace assay::cpu {

// Rows of bytes, of which the last unit may be short.
struct ByteRows {
  const std::byte* first;
  int64_t count;
  int64_t length;
  int64_t stride;
};

// Unit i of row r goes to out[i * out_stride + r], counted in units. It moves 4 x 4 units at a time, which
// compilers turn into vector shuffles.
template <typename Unit>
void transpose(ByteRows in, int64_t out_stride, std::byte* out) {
  constexpr int64_t kSide = 4;
  constexpr int64_t kUnit = sizeof(Unit);
  using Quad = std::array<Unit, kSide>;
  const int64_t whole_rows = round_down(in.count, kSide);
  const int64_t whole_bytes = round_down(in.length, sizeof(Quad));
  for (int64_t row = 0; row < whole_rows; row += kSide) {
    for (int64_t at = 0; at < whole_bytes; at += sizeof(Quad)) {
      std::array<Quad, kSide> square;
#pragma GCC unroll 4
      for (int i = 0; i < kSide; ++i)
        std::memcpy(&square[i], in.first + (row + i) * in.stride + at, sizeof(Quad));
#pragma GCC unroll 4
      for (int i = 0; i < kSide; ++i) {
        const Quad column = {square[0][i], square[1][i], square[2][i], square[3][i]};
        std::memcpy(out + (at + i * kUnit) * out_stride + row * kUnit, &column, sizeof(Quad));
      }
    }
  }
  for (int64_t row = 0; row < in.count; ++row) {
    for (int64_t at = row < whole_rows ? whole_bytes : 0; at < in.length; at += kUnit) {
      std::memcpy(out + at * out_stride + row * kUnit, in.first + row * in.stride + at,
                  std::min(kUnit, in.length - at));
    }
  }
}

}  // namespace assay::cpu
