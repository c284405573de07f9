#include "text/tokenizer/byte_spelling.hpp"

#include <fmt/core.h>

#include <array>
#include <charconv>

#include "text/tokenizer/characters.hpp"

namespace assay::tokenization {
namespace {

// Printable Latin-1 bytes spell themselves. The other 68 take the codes from U+0100 on, in order.
constexpr auto kCodeOfByte = [] {
  std::array<uint16_t, 256> codes{};
  uint16_t spare = 0x100;
  for (uint16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    codes[byte] = printable ? byte : spare++;
  }
  return codes;
}();

constexpr auto kByteOfCode = [] {
  std::array<int16_t, 0x100 + 68> bytes{};
  bytes.fill(-1);
  for (int16_t byte = 0; byte < 256; ++byte) bytes[kCodeOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace

void spell_bytes(std::string_view bytes, std::string& out) {
  out.resize(2 * bytes.size());
  char* next = out.data();
  for (const char byte : bytes) {
    const uint16_t code = kCodeOfByte[static_cast<uint8_t>(byte)];
    next[0] = static_cast<char>(code < 0x80 ? code : 0xC0 | code >> 6);
    next[1] = static_cast<char>(0x80 | (code & 0x3F));
    next += code < 0x80 ? 1 : 2;
  }
  out.resize(next - out.data());
}

void append_unspelled(std::string_view piece, std::string& out) {
  const size_t start = out.size();
  for (size_t at = 0; at < piece.size();) {
    const Character character = character_at(piece, at);
    if (character.code >= kByteOfCode.size() || kByteOfCode[character.code] < 0) {
      out.replace(start, out.npos, piece);
      return;
    }
    out += static_cast<char>(kByteOfCode[character.code]);
    at += character.length;
  }
}

std::string fallback_piece(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<uint8_t> fallback_byte(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
  return byte;
}

}  // namespace assay::tokenization
