#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include "base/function_ref.hpp"
#include "base/machine.hpp"

namespace assay {

// All that a benchmark reads from the machine. Tests put fakes here.
struct Instruments {
  std::function<std::chrono::nanoseconds()> now = [] {
    return std::chrono::steady_clock::now().time_since_epoch();
  };
  std::function<int64_t()> peak_resident_bytes = assay::peak_resident_bytes;
  CacheSizes caches = cache_sizes();

  double time_us(FunctionRef<void()> work) const {
    const std::chrono::nanoseconds start = now();
    work();
    return std::chrono::duration<double, std::micro>(now() - start).count();
  }
};

}  // namespace assay
