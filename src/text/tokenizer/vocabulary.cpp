#include "text/tokenizer/vocabulary.hpp"

#include <bit>

namespace assay::tokenization {

Vocabulary::Vocabulary(size_t capacity) : slots_(std::bit_ceil(capacity + capacity / 2 + 1)) {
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

}  // namespace assay::tokenization
