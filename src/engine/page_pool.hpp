#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/arithmetic.hpp"

namespace assay {

using PageId = int32_t;
inline constexpr PageId kNoPage = -1;

// A chat's next prompt may differ in this many of the last one's tokens, such as those that opened a thought.
inline constexpr int kRewrittenTokens = 16;

// Which pages a kind of layer needs. The rest of the engine knows a kind only through this rule.
struct PageRule {
  int page_tokens = 0;
  int window = 0;  // Zero if the layers see every position.

  // A sequence of `length` tokens needs the entries [first_page, end_page) of its table to go on.
  int first_page(int length) const {
    return window == 0 ? 0 : std::max(0, length - window + 1) / page_tokens;
  }
  int end_page(int64_t length) const { return static_cast<int>(divide_up(length, page_tokens)); }
  // The most pages that a sequence holds on its way to `length` tokens, `step_tokens` at a time.
  int64_t peak_pages(int length, int64_t step_tokens) const {
    if (window == 0 || window + step_tokens > length) return end_page(length);
    return std::min(end_page(length), end_page(window + step_tokens - 2) + 1);
  }
  // The smallest pool in which that sequence always gets there: it may have to copy a shared page.
  int64_t pool_pages(int length, int64_t step_tokens) const { return peak_pages(length, step_tokens) + 1; }
  // The most pages that a reply releases and the next turn needs again: those of the prompt's last steps.
  int64_t prompt_end_pages(int length, int64_t step_tokens) const {
    return std::min<int64_t>(first_page(length), peak_pages(length, step_tokens + kRewrittenTokens));
  }
};

enum class Holder { sequence, cache };

// Counts the references to the pages of one KV group. Nothing allocates after construction.
class PagePool {
 public:
  PagePool(PageRule rule, int64_t capacity);

  const PageRule& rule() const { return rule_; }
  int64_t capacity() const { return capacity_; }
  // Pages that were ever handed out, and so take memory.
  int64_t committed() const { return std::ssize(pages_); }
  // Committed pages that nobody holds.
  int64_t freed() const { return std::ssize(freed_); }
  // Pages that a sequence holds.
  int64_t pinned() const { return pinned_; }
  // Pages that only the prefix cache holds.
  int64_t evictable() const { return committed() - freed() - pinned_; }
  int64_t available() const { return capacity_ - committed() + freed(); }

  // A page for a sequence: a freed one if there is any. One must be available.
  PageId acquire();
  void retain(PageId page, Holder holder);
  void release(PageId page, Holder holder);
  bool is_pinned(PageId page) const { return pages_[page].sequences > 0; }

  // Whether a holder may write from `slot` on without a copy. Even a shared page can grow at its end, since
  // the other holders never read that far.
  bool is_writable(PageId page, int slot) const;
  void set_filled(PageId page, int slots) { pages_[page].filled_slots = slots; }

 private:
  struct Page {
    int sequences = 0;
    int cache_entries = 0;
    int filled_slots = 0;
  };

  PageRule rule_;
  int64_t capacity_;
  int64_t pinned_ = 0;
  std::vector<Page> pages_;
  std::vector<PageId> freed_;
};

}  // namespace assay
