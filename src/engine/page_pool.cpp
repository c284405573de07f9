#include "engine/page_pool.hpp"

#include "base/error.hpp"

namespace assay {

PagePool::PagePool(PageRule rule, int64_t capacity) : rule_(rule), capacity_(capacity) {
  pages_.reserve(capacity);
  freed_.reserve(capacity);
}

PageId PagePool::acquire() {
  if (available() == 0) fail("all {} pages of the KV cache are in use", capacity_);
  if (freed_.empty()) {
    freed_.push_back(static_cast<PageId>(pages_.size()));
    pages_.emplace_back();
  }
  const PageId page = freed_.back();
  freed_.pop_back();
  pages_[page] = {};
  retain(page, Holder::sequence);
  return page;
}

void PagePool::retain(PageId page, Holder holder) {
  if (holder == Holder::cache) {
    ++pages_[page].cache_entries;
  } else if (pages_[page].sequences++ == 0) {
    ++pinned_;
  }
}

void PagePool::release(PageId page, Holder holder) {
  Page& state = pages_[page];
  if (holder == Holder::cache) {
    --state.cache_entries;
  } else if (--state.sequences == 0) {
    --pinned_;
  }
  if (state.sequences + state.cache_entries == 0) freed_.push_back(page);
}

bool PagePool::is_writable(PageId page, int slot) const {
  const Page& state = pages_[page];
  return state.sequences + state.cache_entries == 1 || state.filled_slots == slot;
}

}  // namespace assay
