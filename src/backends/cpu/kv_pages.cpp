#include "backends/cpu/kv_pages.hpp"

#include <cstring>
#include <utility>

#include "base/error.hpp"

namespace assay::cpu {

KvLayout::KvLayout(const KvLayer& kv_layer, int panel_width, int positions)
    : layer(kv_layer),
      page_tokens(positions),
      keys(layer.dtype, page_tokens, layer.head_dim, panel_width),
      values(layer.dtype, layer.head_dim, page_tokens, panel_width) {
  if (layer.dtype != DType::q8) return;
  keys.panel_bytes = divide_up(layer.head_dim, kQ8Block) * (kQ8Block + size_of(DType::f32)) * panel_width;
  values.panel_bytes = page_tokens * value_slot_bytes();
}

void KvLayout::store(const Q8Block* key, const Q8Block* value, int64_t slot, std::byte* page) const {
  const int64_t width = keys.width;
  const int64_t lane = slot % width;
  std::byte* out = page + slot / width * keys.panel_bytes;
  for (const Q8Block& block : std::span(key, divide_up(layer.head_dim, kQ8Block))) {
    std::memcpy(out + lane * sizeof(float), &block.scale, sizeof(float));
    out += width * sizeof(float);
    for (const int8_t code : block.codes)
      std::exchange(out, out + width)[lane] = static_cast<std::byte>(code);
  }
  out = page + keys.bytes() + slot * value_slot_bytes();
  for (int64_t first = 0; first < layer.head_dim; first += width, out += values.panel_bytes) {
    const Q8Block& block = value[first / kQ8Block];
    std::memcpy(out, &block.codes[first % kQ8Block], width);
    std::memcpy(out + width, &block.scale, sizeof(float));
  }
}

KvPages::KvPages(const Graph& graph, std::span<const Launch> launches, int panel_width) {
  for (const Launch& launch : launches) {
    const auto* write = std::get_if<fused::KvWrite>(&launch.work);
    if (write == nullptr) continue;
    const KvLayer& layer = graph[write->node].as<op::KvWrite>().layer;
    if (layer.dtype == DType::bf16) fail("kv_write: the cpu device has no bf16 cache; use f16, f32 or q8");
    if (layer.group >= std::ssize(page_bytes)) page_bytes.resize(layer.group + 1);
    int64_t& filled = page_bytes[layer.group];
    KvLayout layout(layer, panel_width);
    layout.offset = filled;
    filled = checked_sum(filled, checked_product(layout.head_bytes(), layer.heads, "a KV page"), "a KV page");
    layouts.emplace(write->node, layout);
  }
  for (auto& [node, layout] : layouts) layout.page_bytes = page_bytes[layout.layer.group];
}

}  // namespace assay::cpu
