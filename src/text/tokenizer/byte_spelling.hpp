#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The two ways in which a vocabulary writes raw bytes.
namespace assay::tokenization {

// Byte-level: each byte is one printable character, so a space is "Ġ". Replaces `out`.
void spell_bytes(std::string_view bytes, std::string& out);

// Appends the bytes that `piece` spells. A piece with any other character stands for itself.
void append_unspelled(std::string_view piece, std::string& out);

// Byte fallback: a byte is a token such as "<0x0A>".
std::string fallback_piece(uint8_t byte);
std::optional<uint8_t> fallback_byte(std::string_view piece);

}  // namespace assay::tokenization
