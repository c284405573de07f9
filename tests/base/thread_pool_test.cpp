#include "base/thread_pool.hpp"

#include <algorithm>
#include <chrono>

#include "base/region.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

TEST(ThreadPool, RunsEachTaskOnceAndPublishesItsWrites) {
  for (const int threads : {1, 2, 3, 9}) {
    ThreadPool pool(threads);
    for (int job = 0; job < 600; ++job) {
      std::vector<int> runs(job % 41);
      std::vector<int> by_thread(threads);
      pool.run(std::ssize(runs), [&](int64_t task, int thread) {
        ++runs[task];
        ++by_thread.at(thread);
      });
      ASSERT_EQ(std::ranges::count(runs, 1), std::ssize(runs)) << threads << " threads, job " << job;
    }
  }
}

// Task 0 ends only after all the others, so those behind it in its share must be stolen.
TEST(ThreadPool, StealsFromAThreadThatIsHeldUp) {
  ThreadPool pool(2);
  std::atomic<int> done = 0;
  pool.run(20, [&](int64_t task, int /*thread*/) {
    while (task == 0 && done < 19) std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, 20);
}

TEST(ThreadPool, WakesWorkersAndCallerFromSleep) {
  constexpr std::chrono::milliseconds kPastSpinning{20};
  ThreadPool pool(3);
  for (int job = 0; job < 3; ++job) {
    std::this_thread::sleep_for(kPastSpinning);
    std::vector<int> visits(3);
    pool.run_on_each_thread([&](int thread) {
      if (thread != 0) std::this_thread::sleep_for(kPastSpinning);
      ++visits[thread];
    });
    EXPECT_THAT(visits, testing::ElementsAre(1, 1, 1));
  }
}

// A thread that read on after forget_expected would touch unmapped memory.
TEST(ThreadPool, StopsReadingAheadWhenToldToForget) {
  constexpr int64_t kBytes = 16 << 20;
  ThreadPool pool(4);
  std::atomic<int> visits = 0;
  for (int round = 0; round < 20; ++round) {
    const Region region(kBytes, "a test");
    pool.run_on_each_thread([&](int thread) {
      pool.expect(thread, {.first = region.data(), .stride = kBytes / 2, .count = 2, .bytes = kBytes / 2});
      ++visits;
    });
    pool.forget_expected();
  }
  EXPECT_EQ(visits, 80);
}

TEST(ThreadPool, ThrowsATasksErrorAndThenWorksAgain) {
  ThreadPool pool(4);
  const auto failing = [](int64_t task, int /*thread*/) {
    if (task % 7 == 6) fail("a bad task");
  };
  EXPECT_TRUE(test::refuses([&] { pool.run(100, failing); }, {"a bad task"}));
  std::atomic<int> done = 0;
  pool.run(100, [&](int64_t /*task*/, int /*thread*/) { ++done; });
  EXPECT_EQ(done, 100);
}

TEST(ThreadPool, RefusesACountOutOfRange) {
  EXPECT_TRUE(test::refuses([] { const ThreadPool pool(0); }, {"0 threads", "1024"}));
  EXPECT_TRUE(test::refuses([] { const ThreadPool pool(1025); }, {"1025 threads"}));
}

TEST(Region, IsZeroedAndRefusesWhatNoAddressSpaceHolds) {
  const Region region(5000, "a test");
  EXPECT_EQ(std::count(region.data(), region.data() + 5000, std::byte{0}), 5000);
  EXPECT_TRUE(
      test::refuses([] { const Region huge(int64_t{1} << 60, "the moon"); }, {"1.00 EiB", "the moon"}));
}

}  // namespace
}  // namespace assay
