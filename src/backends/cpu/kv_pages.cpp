#include "backends/cpu/kv_pages.hpp"

#include "base/error.hpp"

namespace assay::cpu {

KvPages::KvPages(const Graph& graph, std::span<const Launch> launches, int panel_width) {
  for (const Launch& launch : launches) {
    const auto* write = std::get_if<fused::KvWrite>(&launch.work);
    if (write == nullptr) continue;
    const KvLayer& layer = graph[write->node].as<op::KvWrite>().layer;
    if (layer.dtype == DType::bf16) fail("kv_write: the cpu device has no bf16 cache; use f16 or f32");
    if (layer.group >= std::ssize(page_bytes)) page_bytes.resize(layer.group + 1);
    int64_t& filled = page_bytes[layer.group];
    const KvLayout layout{.layer = layer,
                          .keys = {layer.dtype, kPageTokens, layer.head_dim, panel_width},
                          .values = {layer.dtype, layer.head_dim, kPageTokens, panel_width},
                          .offset = filled};
    filled = checked_sum(filled, checked_product(layout.head_bytes(), layer.heads, "a KV page"), "a KV page");
    layouts.emplace(write->node, layout);
  }
  for (auto& [node, layout] : layouts) layout.page_bytes = page_bytes[layout.layer.group];
}

}  // namespace assay::cpu
