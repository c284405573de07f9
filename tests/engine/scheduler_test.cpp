#include "engine/scheduler.hpp"

#include <rapidcheck.h>

#include "base/random.hpp"
#include "engine/replies.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

using test::branch;
using test::random_tokens;
using testing::ElementsAre;

constexpr int kContext = 64;

struct Layout {
  int page_tokens = 4;
  std::vector<int> windows = {0};
  Extents most = {16, 4, 4};
  int spare_pages = 100;  // Beyond those of one sequence that fills the context.
  int cached_pages = 100;
};

// Stands in for a model. A KV slot holds a hash of the tokens up to its own, and each row checks the slots
// that attention would read.
class Simulation {
 public:
  using Shares = std::vector<std::pair<RequestId, int>>;

  explicit Simulation(Layout layout)
      : layout_(std::move(layout)),
        cache(make_pools(), layout_.cached_pages,
              [this](int group, PageId from, PageId to) { slots_[{group, to}] = slots_[{group, from}]; }),
        scheduler(cache, layout_.most) {}

  RequestId submit(Request request) {
    scheduler.add(Sequence(++last_id_, std::move(request), test::kVocabulary, kContext));
    return last_id_;
  }

  // The tokens that each request computed.
  Shares step() {
    const std::span<const Slice> slices = scheduler.plan();
    Extents used = {.sequences = std::ssize(slices)};
    for (const Slice& slice : slices) {
      used.tokens += std::ssize(slice.tokens);
      used.outputs += slice.outputs;
      if (slice.tokens.empty()) fail("a slice is empty");
      write(slice);
    }
    if (!used.fits_in(layout_.most)) fail("the step is too large");
    if (slices.empty() != scheduler.idle()) fail("the scheduler is stuck");
    for (const Slice& slice : slices) check(slice);
    Shares shares;
    for (const Slice& slice : slices) {
      shares.emplace_back(slice.request, slice.tokens.size());
      absorb(slice);
    }
    return shares;
  }

 private:
  std::vector<PagePool> make_pools() const {
    std::vector<PagePool> pools;
    for (const int window : layout_.windows) {
      const PageRule rule = {layout_.page_tokens, window};
      pools.emplace_back(rule, rule.pool_pages(kContext, layout_.most.tokens) + layout_.spare_pages);
    }
    return pools;
  }

  std::vector<uint64_t> hashes_through(const Slice& slice) {
    std::vector<uint64_t> hashes(slice.kv->length() + slice.tokens.size());
    const std::vector<TokenId>& tokens = scheduler.find(slice.request)->tokens;
    for (size_t i = 0; i < hashes.size(); ++i) hashes[i] = random_bits(i > 0 ? hashes[i - 1] : 0, tokens[i]);
    return hashes;
  }

  uint64_t& slot(const Slice& slice, int group, int position) {
    const PageTable& table = slice.kv->table(group);
    if (position / layout_.page_tokens < table.first) fail("position {} has been released", position);
    std::vector<uint64_t>& page = slots_[{group, table.pages.at(position / layout_.page_tokens)}];
    page.resize(layout_.page_tokens);
    return page[position % layout_.page_tokens];
  }

  void write(const Slice& slice) {
    const std::vector<uint64_t> hashes = hashes_through(slice);
    for (int group = 0; group < std::ssize(layout_.windows); ++group) {
      for (int at = slice.kv->length(); at < std::ssize(hashes); ++at) slot(slice, group, at) = hashes[at];
    }
  }

  void check(const Slice& slice) {
    const std::vector<uint64_t> hashes = hashes_through(slice);
    for (int group = 0; group < std::ssize(layout_.windows); ++group) {
      const int window = layout_.windows[group];
      const int first = window == 0 ? 0 : std::max(0, slice.kv->length() - window + 1);
      for (int at = first; at < std::ssize(hashes); ++at) {
        if (slot(slice, group, at) != hashes[at]) fail("request {} misreads position {}", slice.request, at);
      }
    }
  }

  void absorb(const Slice& slice) {
    Sequence& sequence = *scheduler.find(slice.request);
    for (int i = 0; i < slice.outputs; ++i, ++sequence.next_target) {
      if (sequence.kv.length() + slice.first_output + i != sequence.next_target - 1) fail("a wrong row");
      if (sequence.next_target >= sequence.prompt_size) sequence.tokens.push_back(sequence.size() % 2);
    }
    outputs[sequence.id] += slice.outputs;
    scheduler.advance(sequence, static_cast<int>(slice.tokens.size()));
    if (sequence.is_complete()) scheduler.finish(sequence.id);
  }

  Layout layout_;
  std::map<std::pair<int, PageId>, std::vector<uint64_t>> slots_;
  RequestId last_id_ = 0;

 public:
  KvCache cache;
  Scheduler scheduler;
  std::map<RequestId, int> outputs;
};

auto share(RequestId request, int tokens) { return std::pair(request, tokens); }

TEST(Scheduler, DecodesFirstAndPrefillsInWhatIsLeft) {
  Simulation simulation({});
  simulation.submit({.prompt = random_tokens(1, 3)});
  simulation.submit({.prompt = random_tokens(2, 40)});
  simulation.submit({.prompt = random_tokens(3, 9)});
  EXPECT_THAT(simulation.step(), ElementsAre(share(1, 3), share(2, 13)));
  EXPECT_THAT(simulation.step(), ElementsAre(share(1, 1), share(2, 15)));
  EXPECT_THAT(simulation.step(), ElementsAre(share(1, 1), share(2, 12), share(3, 3)));
  EXPECT_THAT(simulation.step(), ElementsAre(share(1, 1), share(2, 1), share(3, 6)));
}

TEST(Scheduler, RequestsBeyondTheBatchWaitTheirTurn) {
  Simulation simulation({.most = {16, 2, 2}});
  for (int i = 1; i <= 3; ++i) simulation.submit({.prompt = random_tokens(i, 2), .max_new_tokens = i});
  EXPECT_THAT(simulation.step(), ElementsAre(share(1, 2), share(2, 2)));
  EXPECT_THAT(simulation.step(), ElementsAre(share(2, 1), share(3, 2)));
}

TEST(Scheduler, RequestsThatArriveTogetherComputeTheirSharedPrefixOnce) {
  Simulation simulation({.most = {64, 4, 4}});
  const std::vector<TokenId> shared = random_tokens(1, 14);
  for (int own = 1; own <= 3; ++own) simulation.submit({.prompt = branch(shared, 14, own)});
  EXPECT_THAT(simulation.step(), ElementsAre(share(1, 15)));
  EXPECT_THAT(simulation.step(), ElementsAre(share(1, 1), share(2, 2), share(3, 3)));
}

TEST(Scheduler, ScoringStopsAtTheLastRowOfLogits) {
  Simulation simulation({});
  simulation.submit({.prompt = random_tokens(1, 12), .max_new_tokens = 0, .score_from = 6});
  EXPECT_THAT(simulation.step(), ElementsAre(share(1, 9)));
  EXPECT_THAT(simulation.step(), ElementsAre(share(1, 3)));
  EXPECT_EQ(simulation.outputs[1], 6);
  EXPECT_TRUE(simulation.scheduler.idle());
}

TEST(Scheduler, TheOldestRequestGoesOnWhenPagesRunOut) {
  Simulation simulation({.spare_pages = 0});
  for (int i = 1; i <= 3; ++i) simulation.submit({.prompt = random_tokens(i, 4)});
  simulation.step();
  for (int size = 5; size < kContext; ++size) ASSERT_EQ(simulation.step().front(), share(1, 1));
  EXPECT_EQ(simulation.scheduler.preemptions(), 2);
  while (!simulation.scheduler.idle()) simulation.step();
  EXPECT_THAT(simulation.outputs, testing::Each(testing::Pair(testing::_, kContext - 4)));
}

TEST(Scheduler, RefusesARequestThatNeedsMoreThanThePool) {
  Simulation simulation({.spare_pages = -8});
  EXPECT_TRUE(
      test::refuses([&] { simulation.submit({.prompt = {1}}); }, {"64 tokens", "17", "9", "--memory"}));
  EXPECT_TRUE(simulation.scheduler.idle());
}

TEST(Scheduler, EveryRowReadsItsOwnPrefixWhateverIsSharedEvictedOrPreempted) {
  const auto between = [](int low, int high) {
    return *rc::gen::resize(100, rc::gen::inRange(low, high + 1));
  };
  int64_t preemptions = 0;
  EXPECT_TRUE(rc::check([&] {
    Layout layout = {.page_tokens = between(1, 9), .windows = {}};
    for (int groups = between(1, 3); groups > 0; --groups) {
      layout.windows.push_back(between(0, 1) * between(1, 20));
    }
    const int tokens = between(1, 24);
    const int sequences = between(1, std::min(tokens, 6));
    layout.most = {tokens, sequences, between(sequences, tokens)};
    layout.spare_pages = between(0, 1) * between(0, 12);
    layout.cached_pages = between(0, 12);
    Simulation simulation(layout);

    // Prompts of zeros and ones grow from each other, so they share prefixes of every length.
    std::vector<TokenId> prompt;
    std::map<RequestId, int> wanted_outputs;
    for (int count = 0; count < 12; ++count) {
      prompt.resize(between(0, static_cast<int>(prompt.size())));
      for (int own = between(1, 30); own > 0 && prompt.size() < kContext; --own)
        prompt.push_back(between(0, 1));
      const auto size = static_cast<int>(prompt.size());
      const int new_tokens = between(0, kContext - size);
      const int score_from = between(0, 3) == 0 ? between(1, size) : size;
      const RequestId id =
          simulation.submit({.prompt = prompt, .max_new_tokens = new_tokens, .score_from = score_from});
      wanted_outputs[id] = size - score_from + new_tokens;

      for (int steps = between(0, 6); steps > 0; --steps) simulation.step();
      if (between(0, 5) == 0) simulation.scheduler.plan();  // A step that is abandoned.
      if (between(0, 5) == 0) {
        const RequestId cancelled = between(1, count + 1);
        simulation.scheduler.finish(cancelled);
        wanted_outputs.erase(cancelled);
      }
    }
    while (!simulation.scheduler.idle()) simulation.step();
    for (const auto& [id, outputs] : wanted_outputs) RC_ASSERT(simulation.outputs[id] == outputs);
    for (const PagePool& pool : simulation.cache.pools()) RC_ASSERT(pool.pinned() == 0);
    preemptions += simulation.scheduler.preemptions();
  }));
  EXPECT_GT(preemptions, 0);
}

}  // namespace
}  // namespace assay
