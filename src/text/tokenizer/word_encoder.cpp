#include "text/tokenizer/word_encoder.hpp"

#include <algorithm>

#include "text/tokenizer/byte_spelling.hpp"

namespace assay::tokenization {
namespace {

constexpr size_t kCacheEntries = 1 << 15;
constexpr size_t kMaxIdleEncoders = 16;
constexpr size_t kMaxKeptSpellingBytes = 1 << 16;

}  // namespace

WordEncoder::WordEncoder(const Model& model, bool raw_bytes)
    : model_(model), raw_bytes_(raw_bytes), cache_(kCacheEntries) {}

void WordEncoder::encode(std::string_view word, std::vector<TokenId>& ids) {
  if (raw_bytes_) return encode_cached(word, ids);
  while (!word.empty()) {
    const size_t length = model_.independent_prefix(word);
    encode_cached(word.substr(0, length), ids);
    word.remove_prefix(length);
  }
}

void WordEncoder::encode_cached(std::string_view word, std::vector<TokenId>& ids) {
  const size_t size = word.size();
  if (size > sizeof(Key)) return encode_anew(word, ids);

  const Key key{{pack_bytes(word.data(), std::min<size_t>(size, 8)), size > 16 ? pack_bytes(&word[8], 8) : 0,
                 size > 8 ? pack_bytes(&word[size - 8], 8) : 0}};
  const uint64_t hash = mix(mix(key.bytes[0] + size) ^ key.bytes[1] ^ std::rotl(key.bytes[2], 29));
  Entry& entry = cache_[hash % kCacheEntries];
  if (entry.word_bytes == size && entry.key == key) {
    for (size_t i = 0; i < entry.id_count; ++i) ids.push_back(entry.ids[i]);
    return;
  }

  const size_t first = ids.size();
  encode_anew(word, ids);
  const size_t count = ids.size() - first;
  if (count > entry.ids.size()) return;
  entry = {.key = key, .word_bytes = static_cast<uint16_t>(size), .id_count = static_cast<uint16_t>(count)};
  std::copy_n(ids.data() + first, count, entry.ids.begin());
}

void WordEncoder::encode_anew(std::string_view word, std::vector<TokenId>& ids) {
  if (!raw_bytes_) return model_.encode(word, ids);
  spell_bytes(word, spelled_);
  model_.encode(spelled_, ids);
  if (spelled_.size() > kMaxKeptSpellingBytes) std::string().swap(spelled_);
}

std::unique_ptr<WordEncoder> WordEncoderPool::take(const Model& model, bool raw_bytes) {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return std::make_unique<WordEncoder>(model, raw_bytes);
  std::unique_ptr<WordEncoder> encoder = std::move(idle_.back());
  idle_.pop_back();
  return encoder;
}

void WordEncoderPool::give_back(std::unique_ptr<WordEncoder> encoder) {
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMaxIdleEncoders) idle_.push_back(std::move(encoder));
}

}  // namespace assay::tokenization
