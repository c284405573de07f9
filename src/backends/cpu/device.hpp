#pragma once

#include "backends/cpu/target.hpp"
#include "base/machine.hpp"
#include "base/thread_pool.hpp"
#include "graph/fusion.hpp"

namespace assay::cpu {

// What a back end shares with its programs and probes.
struct Device {
  Device(const Target& kernels, int threads, const Fusions& allowed)
      : target(kernels), fusions(allowed), pool(threads) {}

  Target target;
  Fusions fusions;
  CacheSizes caches = cache_sizes();
  ThreadPool pool;
};

}  // namespace assay::cpu
