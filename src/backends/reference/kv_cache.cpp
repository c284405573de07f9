#include "backends/reference/kv_cache.hpp"

#include <limits>

#include "base/q8.hpp"

namespace assay::reference {
namespace {

std::vector<float> not_numbers(int64_t count) {
  std::vector<float> values(count, std::numeric_limits<float>::quiet_NaN());
  return values;
}

}  // namespace

void KvCache::write(Slot slot, Part part, std::span<const float> heads) {
  const auto [entry, is_new] = pages_.try_emplace(slot.page, held_as(), page_elements());
  Array& page = entry->second;
  if (is_new) narrow(held_as(), not_numbers(page_elements()), page.at(0));
  narrow(held_as(), heads, page.at(offset(slot, part)));
  for (int64_t head = 0; head < layer_.heads && layer_.dtype == DType::q8; ++head) {
    round_to_q8(page.as<float>().subspan(offset(slot, part) + head * layer_.head_dim, layer_.head_dim));
  }
}

std::vector<float> KvCache::read(Slot slot, Part part, int64_t head) const {
  const auto page = pages_.find(slot.page);
  if (page == pages_.end()) return not_numbers(layer_.head_dim);
  return page->second.floats(offset(slot, part) + head * layer_.head_dim, layer_.head_dim);
}

void KvCache::copy_page(int32_t from, int32_t to) {
  if (const auto source = pages_.find(from); source != pages_.end()) {
    pages_[to] = source->second;
  } else {
    pages_.erase(to);
  }
}

}  // namespace assay::reference
