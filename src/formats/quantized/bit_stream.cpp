#include "formats/quantized/bit_stream.hpp"

#include <cstring>

#include "base/arithmetic.hpp"

namespace assay::quantized {
namespace {

// Gives each of the eight codes at the low end of `x` a byte, by halving the runs three times.
template <int kBits>
uint64_t spread(uint64_t x) {
  constexpr uint64_t kFour = (uint64_t{1} << 4 * kBits) - 1;
  constexpr uint64_t kTwo = ((uint64_t{1} << 2 * kBits) - 1) * 0x0000000100000001;
  constexpr uint64_t kOne = ((uint64_t{1} << kBits) - 1) * 0x0001000100010001;
  x = (x & kFour) | (x >> 4 * kBits & kFour) << 32;
  x = (x & kTwo) | (x >> 2 * kBits & kTwo) << 16;
  return (x & kOne) | (x >> kBits & kOne) << 8;
}

template <int kBits>
void unpack_eights(const std::byte* __restrict in, int64_t count, uint8_t* __restrict out) {
  const int64_t bytes = divide_up(count * kBits, 8);
  // Whole words can be loaded until the last few bytes.
  const int64_t quick = bytes < 8 ? 0 : (bytes - 8) / kBits + 1;
  for (int64_t i = 0; i < quick; ++i) {
    uint64_t word = 0;
    std::memcpy(&word, in + i * kBits, 8);
    word = spread<kBits>(word);
    std::memcpy(out + i * 8, &word, 8);
  }
  uint64_t rest = 0;
  std::memcpy(&rest, in + quick * kBits, bytes - quick * kBits);
  for (int64_t i = quick * 8; i < count; ++i, rest >>= kBits) out[i] = rest & ((1 << kBits) - 1);
}

void unpack_nibbles(const std::byte* __restrict in, int64_t count, uint8_t* __restrict out) {
  for (int64_t i = 0; i < count / 2; ++i) {
    out[2 * i] = static_cast<uint8_t>(in[i]) & 15;
    out[2 * i + 1] = static_cast<uint8_t>(in[i]) >> 4;
  }
  if (count % 2 != 0) out[count - 1] = static_cast<uint8_t>(in[count / 2]) & 15;
}

}  // namespace

void unpack_bits(int bits, const std::byte* in, int64_t count, uint8_t* out) {
  switch (bits) {
    case 2:
      return unpack_eights<2>(in, count, out);
    case 3:
      return unpack_eights<3>(in, count, out);
    case 4:
      return unpack_nibbles(in, count, out);
    case 5:
      return unpack_eights<5>(in, count, out);
    case 6:
      return unpack_eights<6>(in, count, out);
    default:
      std::memcpy(out, in, count);
  }
}

void pack_bits(int bits, const uint8_t* in, int64_t count, std::byte* out) {
  for (int64_t first = 0; first < count; first += 8, out += bits) {
    uint64_t word = 0;
    for (int i = 0; i < 8; ++i) word |= uint64_t{in[first + i]} << i * bits;
    std::memcpy(out, &word, bits);
  }
}

}  // namespace assay::quantized
