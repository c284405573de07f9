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
// dimensions for values.
struct KvLayout {
  KvLayer layer;
  Panels keys;    // [kPageTokens, head_dim]
  Panels values;  // [head_dim, kPageTokens]
  int64_t offset = 0;
  int64_t page_bytes = 0;

  int64_t head_bytes() const { return keys.bytes() + values.bytes(); }
};

// A page holds all the layers of its group, so memory is committed from the front as pages come into use.
struct KvPages {
  KvPages(const Graph& graph, std::span<const Launch> launches, int panel_width);

  std::map<Value, KvLayout> layouts;  // By KvWrite node.
  std::vector<int64_t> page_bytes;    // By group.
};

}  // namespace assay::cpu
