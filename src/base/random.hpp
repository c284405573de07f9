#pragma once

#include <cstdint>

namespace assay {

// A counter-based generator: 64 well-mixed bits that depend only on `key` and `counter`. Nest the calls to
// key by several numbers.
constexpr uint64_t random_bits(uint64_t key, uint64_t counter) {
  const auto mix = [](uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  };
  return mix(mix(key) + (counter + 1) * 0x9E3779B97F4A7C15);
}

// Uniform in (0, 1), ends excluded.
constexpr double unit_interval(uint64_t bits) { return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52; }

}  // namespace assay
