#include "text/tokenizer/vocabulary.hpp"

#include <array>
#include <bit>

namespace assay::tokenization {

Vocabulary::Vocabulary(size_t capacity) : slots_(std::bit_ceil(capacity + capacity / 2 + 1), Slot{}) {
  extents_.reserve(capacity);
}

void Vocabulary::add(std::string_view piece, TokenId id) {
  if (id >= id_limit()) extents_.resize(id + 1);
  extents_[id] = {.offset = static_cast<uint32_t>(bytes_.size()),
                  .size = static_cast<uint32_t>(piece.size())};
  bytes_ += piece;

  const uint64_t hash = hash_bytes(piece, seed_);
  Slot& slot = slots_[locate(piece, hash)];
  if (slot.id < 0) ++size_;
  slot = {.tag = static_cast<uint32_t>(hash >> 32), .id = id};
}

// A search reads a slot, then an extent, then the bytes. Each pass starts the next read for every piece.
void Vocabulary::find_ids(std::span<const std::string_view> pieces, std::span<TokenId> ids) const {
  std::array<uint64_t, kBatchKeys> hashes;
  for (size_t i = 0; i < pieces.size(); ++i) {
    hashes[i] = hash_bytes(pieces[i], seed_);
    __builtin_prefetch(&home(hashes[i]));
  }
  for (size_t i = 0; i < pieces.size(); ++i) {
    ids[i] = home(hashes[i]).id;
    if (ids[i] >= 0) __builtin_prefetch(&extents_[ids[i]]);
  }
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (ids[i] >= 0) __builtin_prefetch(spelling(ids[i]).data());
  }
  for (size_t i = 0; i < pieces.size(); ++i) ids[i] = slots_[locate(pieces[i], hashes[i])].id;
}

}  // namespace assay::tokenization
