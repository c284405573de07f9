#include "text/tokenizer/word_encoder.hpp"

#include <algorithm>

#include "text/tokenizer/byte_spelling.hpp"

namespace assay::tokenization {
namespace {

constexpr size_t kShortWordEntries = 1 << 15;  // Powers of two.
constexpr size_t kLongWordEntries = 1 << 12;
constexpr size_t kMaxIdleEncoders = 16;
constexpr size_t kMaxKeptSpellingBytes = 1 << 16;

}  // namespace

WordEncoder::WordEncoder(const Model& model, bool raw_bytes)
    : model_(model), raw_bytes_(raw_bytes), short_words_(kShortWordEntries), long_words_(kLongWordEntries) {}

void WordEncoder::encode(std::string_view word, std::vector<TokenId>& ids) {
  if (raw_bytes_) return encode_cached(word, ids);
  while (!word.empty()) {
    const size_t length = model_.independent_prefix(word);
    encode_cached(word.substr(0, length), ids);
    word.remove_prefix(length);
  }
}

template <typename Entry>
void WordEncoder::encode_through(std::vector<Entry>& cache, std::string_view word,
                                 std::vector<TokenId>& ids) {
  Entry& entry = cache[hash_bytes(word, 0) & (cache.size() - 1)];
  if (same_bytes({entry.bytes.data(), entry.byte_count}, word)) {
    for (size_t i = 0; i < entry.id_count; ++i) ids.push_back(entry.ids[i]);
    return;
  }

  const size_t first = ids.size();
  encode_anew(word, ids);
  const size_t count = ids.size() - first;
  if (count > entry.ids.size()) return;
  entry.byte_count = static_cast<uint8_t>(word.size());
  entry.id_count = static_cast<uint8_t>(count);
  std::ranges::copy(word, entry.bytes.begin());
  std::copy_n(ids.data() + first, count, entry.ids.begin());
}

void WordEncoder::encode_cached(std::string_view word, std::vector<TokenId>& ids) {
  if (word.size() <= ShortWord::kCapacity) return encode_through(short_words_, word, ids);
  if (word.size() <= LongWord::kCapacity) return encode_through(long_words_, word, ids);
  encode_anew(word, ids);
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
