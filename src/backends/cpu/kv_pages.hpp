#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "backends/cpu/panels.hpp"
#include "graph/launch.hpp"

namespace assay::cpu {

inline constexpr int kPageTokens = 64;
static_assert(kBlockKeys % kPageTokens == 0);

// One layer's part of each page of its group. For each head it holds the keys and then the values, both as
// panels, so that attention runs on the matmul kernel: lanes run across positions for keys, and across
// dimensions for values. In q8, each block of a key panel follows its lanes' scales, and each position of a
// value panel is followed by its scale.
struct KvLayout {
  KvLayout(const KvLayer& kv_layer, int panel_width, int positions = kPageTokens);

  KvLayer layer;
  int page_tokens;  // kPageTokens times a power of two, up to kBlockKeys.
  Panels keys;      // [page_tokens, head_dim]
  Panels values;    // [head_dim, page_tokens]
  int64_t offset = 0;
  int64_t page_bytes = 0;

  int64_t head_bytes() const { return keys.bytes() + values.bytes(); }
  int64_t value_slot_bytes() const {
    return values.width * size_of(layer.dtype) + (layer.dtype == DType::q8 ? size_of(DType::f32) : 0);
  }
  // Which of MatmulKernels::score and accumulate it needs.
  size_t format() const { return layer.dtype == DType::q8 ? 2 : static_cast<size_t>(layer.dtype); }

  // Store one head of one token, already in the cache's type, in that head's part of a page.
  template <typename Element>
  void store(const Element* key, const Element* value, int64_t slot, std::byte* page) const {
    const int64_t head_dim = layer.head_dim;
    const int64_t width = keys.width;
    auto* const column = reinterpret_cast<Element*>(page + slot / width * keys.panel_bytes) + slot % width;
    for (int64_t i = 0; i < head_dim; ++i) column[i * width] = key[i];
    auto* const row = reinterpret_cast<Element*>(page + keys.bytes()) + slot * width;
    for (int64_t i = 0; i < head_dim; i += width)
      std::copy_n(value + i, std::min(width, head_dim - i), row + i * page_tokens);
  }
  void store(const Q8Block* key, const Q8Block* value, int64_t slot, std::byte* page) const;
};

// A page holds all the layers of its group, so memory is committed from the front as pages come into use.
struct KvPages {
  KvPages(const Graph& graph, std::span<const Launch> launches, int panel_width);

  std::map<Value, KvLayout> layouts;  // By KvWrite node.
  std::vector<int64_t> page_bytes;    // By group.
};

}  // namespace assay::cpu
