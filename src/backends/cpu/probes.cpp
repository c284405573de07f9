#include "backends/cpu/probes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/region.hpp"

namespace assay::cpu {
namespace {

constexpr int64_t kMiB = 1 << 20;

// Reads `slices` slices, each `passes` times over. A slice that should stay in one core's cache is chosen by
// the thread, and any other by the task, so that threads end together.
struct ReadPattern {
  int64_t slice_bytes;
  int64_t slices;
  int64_t passes;
  bool slice_per_thread;
};

std::vector<Probe> read_probes(ReadPattern pattern, const std::shared_ptr<Device>& device) {
  // An odd count of pages keeps the streams of a slice in different cache sets.
  pattern.slice_bytes = (std::max<int64_t>(pattern.slice_bytes / 4096, 1) | 1) * 4096;
  const auto buffer = std::make_shared<Region>(pattern.slice_bytes * pattern.slices, "a bandwidth probe");
  device->pool.run(pattern.slices, [&](int64_t slice, int /*thread*/) {
    std::memset(buffer->data() + slice * pattern.slice_bytes, static_cast<int>(slice % 255 + 1),
                pattern.slice_bytes);
  });

  std::vector<Probe> probes;
  for (const int streams : {1, 2, 4, 8}) {
    for (const int64_t prefetch_distance : {0, 512}) {
      const auto run = [=] {
        device->pool.run(pattern.slices, [&](int64_t task, int thread) {
          const std::byte* slice =
              buffer->data() + (pattern.slice_per_thread ? thread : task) * pattern.slice_bytes;
          for (int64_t pass = 0; pass < pattern.passes; ++pass) {
            device->target.probes.read(slice, pattern.slice_bytes, streams, prefetch_distance);
          }
        });
      };
      probes.push_back({fmt::format("{} streams{}", streams, prefetch_distance > 0 ? ", prefetched" : ""),
                        pattern.slice_bytes * pattern.slices * pattern.passes, run});
    }
  }
  return probes;
}

std::vector<Probe> cache_probes(int64_t bytes_per_thread, const std::shared_ptr<Device>& device) {
  return read_probes(
      {bytes_per_thread, device->pool.threads(), divide_up(256 * kMiB, bytes_per_thread), true}, device);
}

std::vector<Probe> arithmetic_probes(std::string name, int64_t (*kernel)(int64_t),
                                     const std::shared_ptr<Device>& device) {
  constexpr int64_t kRepeats = 50'000;
  if (kernel == nullptr) return {};
  const int64_t tasks = int64_t{64} * device->pool.threads();
  return {{std::move(name), kernel(1) * kRepeats * tasks,
           [=] { device->pool.run(tasks, [&](int64_t /*task*/, int /*thread*/) { kernel(kRepeats); }); }}};
}

std::vector<Probe> launch_probes(const std::shared_ptr<Device>& device) {
  constexpr int64_t kLaunches = 2000;
  const auto run = [=] {
    for (int64_t i = 0; i < kLaunches; ++i) device->pool.run_on_each_thread([](int /*thread*/) {});
  };
  return {{"thread barrier", kLaunches, run}};
}

}  // namespace

std::vector<Probe> make_probes(Limit limit, const std::shared_ptr<Device>& device) {
  const auto [l2_bytes, l3_bytes] = device->caches;
  const ProbeKernels& kernels = device->target.probes;
  const int64_t threads = device->pool.threads();
  switch (limit) {
    case Limit::l2_bandwidth:
      return cache_probes(l2_bytes / 2, device);
    case Limit::l3_bandwidth:
      if (l3_bytes < 4 * l2_bytes * threads) return {};  // No size would miss L2 and still stay in L3.
      return cache_probes(std::clamp(l3_bytes / 4 / threads, 2 * l2_bytes, 8 * l2_bytes), device);
    case Limit::memory_bandwidth: {
      const int64_t wanted = std::clamp(8 * (l3_bytes + threads * l2_bytes), 512 * kMiB, 2048 * kMiB);
      const int64_t bytes = std::max(std::min(wanted, free_memory_bytes() / 4), 4 * kMiB * threads);
      return read_probes({4 * kMiB, bytes / (4 * kMiB), 1, false}, device);
    }
    case Limit::f32_peak:
      return arithmetic_probes("fma", kernels.f32_fma, device);
    case Limit::bf16_peak:
      return arithmetic_probes("dot product", kernels.bf16_dot, device);
    case Limit::int8_peak:
      if (kernels.int8_dot != nullptr) return arithmetic_probes("dot product", kernels.int8_dot, device);
      return arithmetic_probes("multiply and add", kernels.int8_multiply_add, device);
    case Limit::launch:
      return launch_probes(device);
  }
  return {};
}

}  // namespace assay::cpu
