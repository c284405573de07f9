#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "backends/reference/array.hpp"
#include "graph/ops.hpp"

namespace assay::reference {

// The pages of one layer. A slot that was never written holds NaN, so that reading it shows in the result.
class KvCache {
 public:
  enum class Part { key, value };
  struct Slot {
    int32_t page = 0;
    int index = 0;
  };

  KvCache(const KvLayer& layer, int page_tokens) : layer_(layer), page_tokens_(page_tokens) {}

  const KvLayer& layer() const { return layer_; }
  int page_tokens() const { return page_tokens_; }
  int64_t page_bytes() const { return page_elements() * size_of(held_as()); }

  // Rounds and stores all the heads of one token.
  void write(Slot slot, Part part, std::span<const float> heads);
  std::vector<float> read(Slot slot, Part part, int64_t head) const;
  void copy_page(int32_t from, int32_t to);

 private:
  DType held_as() const { return layer_.dtype == DType::q8 ? DType::f32 : layer_.dtype; }
  int64_t token_elements() const { return int64_t{layer_.heads} * layer_.head_dim; }
  int64_t page_elements() const { return 2 * token_elements() * page_tokens_; }
  int64_t offset(Slot slot, Part part) const {
    return (2 * slot.index + static_cast<int>(part)) * token_elements();
  }

  KvLayer layer_;
  int page_tokens_;
  std::map<int32_t, Array> pages_;
};

}  // namespace assay::reference
