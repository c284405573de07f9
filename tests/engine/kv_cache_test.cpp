#include "engine/kv_cache.hpp"

#include <tuple>

#include "engine/replies.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

using test::branch;
using test::random_tokens;
using Tokens = std::vector<TokenId>;

constexpr int kPageTokens = 4;
constexpr int kMaxLength = 200;

std::vector<PagePool> pools_for(const std::vector<int>& windows, int64_t capacity) {
  std::vector<PagePool> pools;
  pools.reserve(windows.size());
  for (const int window : windows) pools.emplace_back(PageRule{kPageTokens, window}, capacity);
  return pools;
}

struct Cache {
  explicit Cache(const std::vector<int>& windows, int64_t capacity = 100, int64_t cached_pages = 100)
      : kv(pools_for(windows, capacity), cached_pages,
           [this](int, PageId from, PageId to) { copies.emplace_back(from, to); }) {}

  void grow(SequenceKv& sequence, int length, int step = 1) {
    while (sequence.length() < length) {
      const int count = std::min(step, length - sequence.length());
      ASSERT_TRUE(kv.reserve(sequence, count));
      sequence.advance(count);
    }
  }
  SequenceKv grown(int length) {
    SequenceKv sequence = kv.open({}, kMaxLength);
    grow(sequence, length);
    return sequence;
  }
  void compute_and_remember(const Tokens& tokens) {
    SequenceKv sequence = kv.open(tokens, kMaxLength);
    grow(sequence, static_cast<int>(tokens.size()));
    kv.remember(tokens, sequence);
  }
  int hit(const Tokens& tokens) { return kv.open(tokens, kMaxLength).length(); }
  const PagePool& pool(int group = 0) const { return kv.pools()[group]; }

  std::vector<std::pair<PageId, PageId>> copies;
  KvCache kv;
};

TEST(PagePool, ReusesFreedPagesBeforeFreshOnes) {
  PagePool pool({kPageTokens}, 3);
  const PageId first = pool.acquire();
  pool.acquire();
  pool.release(first, Holder::sequence);
  EXPECT_EQ(pool.acquire(), first);
  EXPECT_EQ(pool.committed(), 2);
  pool.acquire();
  EXPECT_TRUE(test::refuses([&] { pool.acquire(); }, {"all 3 pages"}));
}

TEST(PagePool, FreesAPageWithItsLastHolder) {
  PagePool pool({kPageTokens}, 1);
  const auto counts = [&] { return std::tuple(pool.pinned(), pool.evictable(), pool.freed()); };
  const PageId page = pool.acquire();
  pool.retain(page, Holder::cache);
  EXPECT_EQ(counts(), std::tuple(1, 0, 0));
  pool.release(page, Holder::sequence);
  EXPECT_EQ(counts(), std::tuple(0, 1, 0));
  pool.release(page, Holder::cache);
  EXPECT_EQ(counts(), std::tuple(0, 0, 1));
}

TEST(SequenceKv, OfTwoForksOnlyTheSecondToWriteCopiesTheLastPage) {
  Cache cache({0});
  SequenceKv original = cache.grown(6);
  SequenceKv twin = original.fork();
  EXPECT_EQ(cache.pool().pinned(), 2);
  cache.grow(original, 7);
  EXPECT_TRUE(cache.copies.empty());
  cache.grow(twin, 7);
  EXPECT_THAT(cache.copies,
              testing::ElementsAre(std::pair(original.table(0).pages[1], twin.table(0).pages[1])));
  EXPECT_EQ(twin.table(0).pages[0], original.table(0).pages[0]);
  EXPECT_EQ(cache.pool().pinned(), 3);
}

TEST(SequenceKv, RollbackFreesPagesAndNeverOverwritesAFork) {
  Cache cache({0});
  SequenceKv sequence = cache.grown(8);
  const SequenceKv twin = sequence.fork();
  cache.grow(sequence, 14);
  sequence.rollback(5);
  EXPECT_EQ(cache.pool().pinned(), 2);
  cache.grow(sequence, 6);
  EXPECT_NE(sequence.table(0).pages[1], twin.table(0).pages[1]);
  EXPECT_TRUE(test::refuses([&] { sequence.rollback(7); }, {"6", "7"}));
}

TEST(SequenceKv, ARejectedDraftKeepsItsWindow) {
  Cache cache({8});
  SequenceKv sequence = cache.grown(30);
  cache.grow(sequence, 40, 10);
  sequence.rollback(30);
  EXPECT_EQ(sequence.table(0).first, 23 / kPageTokens);
  EXPECT_TRUE(test::refuses([&] { sequence.rollback(20); }, {"window", "released"}));
}

TEST(SequenceKv, ASlidingGroupReleasesWhatLeftTheWindow) {
  Cache cache({0, 8});
  const SequenceKv sequence = cache.grown(100);
  EXPECT_EQ(cache.pool(0).committed(), 25);
  EXPECT_EQ(cache.pool(1).committed(), 3);
  EXPECT_EQ(cache.pool(1).rule().peak_pages(100, 1), 3);
}

TEST(PrefixCache, HitsAreExactToTheToken) {
  Cache cache({0});
  const Tokens tokens = random_tokens(1, 18);
  cache.compute_and_remember(tokens);
  cache.compute_and_remember(branch(tokens, 9, 7));
  for (int shared = 0; shared <= 18; ++shared) {
    EXPECT_EQ(cache.hit(branch(tokens, shared, 5)), shared);
    EXPECT_EQ(cache.hit(branch(tokens, shared, 0)), shared);
  }
}

TEST(PrefixCache, APageMatchesOnlyAfterTheSameTokens) {
  Cache cache({0});
  cache.compute_and_remember({1, 1, 1, 1, 2, 2, 2, 2});
  cache.compute_and_remember({3, 3, 3, 3});
  EXPECT_EQ(cache.hit({2, 2, 2, 2}), 0);
  EXPECT_EQ(cache.hit({3, 3, 3, 3, 2, 2, 2, 2}), 4);
}

TEST(PrefixCache, ABranchCopiesThePartialPageAndAContinuationDoesNot) {
  Cache cache({0});
  const Tokens tokens = random_tokens(1, 10);
  cache.compute_and_remember(tokens);
  cache.compute_and_remember(branch(tokens, 10, 5));
  EXPECT_TRUE(cache.copies.empty());
  cache.compute_and_remember(branch(tokens, 6, 5));
  EXPECT_EQ(cache.copies.size(), 1);
}

TEST(PrefixCache, AHitNeedsTheWindowThatEndsAtTheSharedPoint) {
  Cache cache({0, 8});
  const Tokens tokens = random_tokens(1, 40);
  cache.compute_and_remember(tokens);
  EXPECT_EQ(cache.hit(branch(tokens, 20, 5)), 0);
  EXPECT_EQ(cache.hit(branch(tokens, 38, 5)), 0);
  EXPECT_EQ(cache.hit(branch(tokens, 39, 5)), 39);
  // An earlier window serves when the last one does not.
  cache.compute_and_remember(branch(tokens, 14, 0));
  EXPECT_EQ(cache.hit(branch(tokens, 20, 5)), 14);
}

TEST(PrefixCache, EvictsTheLeastRecentlyUsedPrefixFromItsEnd) {
  Cache cache({0}, 6);
  const Tokens first = random_tokens(1, 12);
  const Tokens second = random_tokens(2, 12);
  cache.compute_and_remember(first);
  cache.compute_and_remember(second);
  EXPECT_EQ(cache.hit(first), 12);
  cache.compute_and_remember(random_tokens(3, 8));
  EXPECT_EQ(cache.hit(first), 12);
  EXPECT_EQ(cache.hit(second), 4);
}

TEST(PrefixCache, KeepsWhatASequenceHolds) {
  Cache cache({0}, 4);
  const Tokens held = random_tokens(1, 8);
  cache.compute_and_remember(held);
  const SequenceKv holder = cache.kv.open(held, kMaxLength);
  cache.compute_and_remember(random_tokens(2, 8));
  SequenceKv other = cache.grown(8);
  EXPECT_FALSE(cache.kv.reserve(other, 1));
  EXPECT_EQ(cache.hit(held), 8);
}

TEST(PrefixCache, StalePrefixesTakeOnlyTheirAllowance) {
  Cache cache({0}, 1000, 10);
  for (int seed = 0; seed < 100; ++seed) cache.compute_and_remember(random_tokens(seed, 20));
  EXPECT_LE(cache.pool().committed(), 10 + 5);
  EXPECT_EQ(cache.hit(random_tokens(99, 20)), 20);
}

TEST(PrefixCache, ForgetsThePathToAnEvictedWindow) {
  std::vector<PagePool> pools = pools_for({0, 2}, 20);
  PrefixCache prefixes(pools);
  {
    SequenceKv sequence(pools, kMaxLength);
    sequence.extend(40, [](int, PageId, PageId) {});
    sequence.advance(40);
    sequence.trim();
    prefixes.insert(random_tokens(1, 40), sequence);
  }
  EXPECT_EQ(prefixes.nodes(), 10);
  prefixes.evict(1);
  EXPECT_EQ(prefixes.nodes(), 0);
  EXPECT_EQ(pools[0].freed(), 10);
}

}  // namespace
}  // namespace assay
