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

// Runs a model on words and remembers recent results, since most words of a text are repeats.
// One thread uses it at a time.
class WordEncoder {
 public:
  // With `raw_bytes`, words get their byte-level spelling before the model sees them.
  WordEncoder(const Model& model, bool raw_bytes);

  void encode(std::string_view word, std::vector<TokenId>& ids);

 private:
  // A word of up to 24 bytes. Different words of one length have different keys.
  struct Key {
    std::array<uint64_t, 3> bytes{};
    bool operator==(const Key&) const = default;
  };
  // One cache line.
  struct alignas(64) Entry {
    Key key;
    uint16_t word_bytes = 0;
    uint16_t id_count = 0;
    std::array<TokenId, 9> ids{};
  };

  void encode_cached(std::string_view word, std::vector<TokenId>& ids);
  void encode_anew(std::string_view word, std::vector<TokenId>& ids);

  const Model& model_;
  bool raw_bytes_;
  std::vector<Entry> cache_;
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
