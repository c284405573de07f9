#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/model.hpp"

namespace assay::tokenization {

// An entry of a direct-mapped cache. The sizes in use fill whole cache lines.
template <size_t kMaxBytes, size_t kMaxIds>
struct alignas(64) CachedWord {
  static constexpr size_t kCapacity = kMaxBytes;

  uint8_t byte_count = 0;
  uint8_t id_count = 0;
  std::array<char, kMaxBytes> bytes{};
  std::array<TokenId, kMaxIds> ids{};
};

// Runs a model on words and remembers recent results, since most words of a text are repeats.
// One thread uses it at a time.
class WordEncoder {
 public:
  // With `raw_bytes`, words get their byte-level spelling before the model sees them.
  WordEncoder(const Model& model, bool raw_bytes);

  void encode(std::string_view word, std::vector<TokenId>& ids);

 private:
  using ShortWord = CachedWord<26, 9>;
  // Mostly indented code, where SentencePiece spends three bytes on each space.
  using LongWord = CachedWord<158, 24>;

  template <typename Entry>
  void encode_through(std::vector<Entry>& cache, std::string_view word, std::vector<TokenId>& ids);
  void encode_cached(std::string_view word, std::vector<TokenId>& ids);
  void encode_anew(std::string_view word, std::vector<TokenId>& ids);

  const Model& model_;
  bool raw_bytes_;
  std::vector<ShortWord> short_words_;
  std::vector<LongWord> long_words_;
  std::string spelled_;
};

// Keeps idle encoders, so that their caches serve later calls and threads share nothing while they work.
class WordEncoderPool {
 public:
  std::unique_ptr<WordEncoder> take(const Model& model, bool raw_bytes);
  void give_back(std::unique_ptr<WordEncoder> encoder);

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<WordEncoder>> idle_;
};

}  // namespace assay::tokenization
