#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.hpp"
#include "text/tokenizer/hashing.hpp"

namespace assay::tokenization {

// Pieces and their ids, in three flat arrays.
class Vocabulary {
 public:
  // It holds up to `capacity` pieces.
  explicit Vocabulary(size_t capacity);

  // `id` has no piece yet. A repeated piece encodes to the later id.
  void add(std::string_view piece, TokenId id);
  // Starts to fetch what adding or finding the piece will read first.
  void prefetch(std::string_view piece) const { __builtin_prefetch(&home(hash_bytes(piece, seed_))); }

  std::optional<TokenId> id_of(std::string_view piece) const {
    const TokenId id = slots_[locate(piece, hash_bytes(piece, seed_))].id;
    return id < 0 ? std::nullopt : std::optional(id);
  }

  // The same for up to kBatchKeys pieces, several times as fast. One that is absent gets -1.
  void find_ids(std::span<const std::string_view> pieces, std::span<TokenId> ids) const;

  std::optional<std::string_view> piece(TokenId id) const {
    if (id < 0 || id >= id_limit() || extents_[id].offset == kNoPiece) return std::nullopt;
    return spelling(id);
  }

  // The number of different pieces.
  TokenId size() const { return size_; }
  // One more than the largest id.
  TokenId id_limit() const { return static_cast<TokenId>(extents_.size()); }

 private:
  static constexpr uint32_t kNoPiece = ~uint32_t{0};
  struct Extent {
    uint32_t offset = kNoPiece;
    uint32_t size = 0;
  };
  struct Slot {
    uint32_t tag = 0;  // The hash's upper half, which spares most string comparisons.
    TokenId id = -1;
  };

  std::string_view spelling(TokenId id) const {
    return {bytes_.data() + extents_[id].offset, extents_[id].size};
  }

  const Slot& home(uint64_t hash) const { return slots_[hash & (slots_.size() - 1)]; }

  size_t locate(std::string_view piece, uint64_t hash) const {
    const size_t mask = slots_.size() - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
      const Slot slot = slots_[at];
      if (slot.id < 0 || (slot.tag == hash >> 32 && same_bytes(spelling(slot.id), piece))) return at;
    }
  }

  std::string bytes_;
  std::vector<Extent> extents_;
  Table<Slot> slots_;
  uint64_t seed_ = fresh_hash_seed();
  TokenId size_ = 0;
};

}  // namespace assay::tokenization
