#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backends/reference/reference_backend.hpp"
#include "measure/instruments.hpp"

namespace assay::test {

// The reference back end, with a clock that only its probes and the test move.
class FakeDevice : public Backend {
 public:
  static constexpr int64_t kProbeWork = 1'000'000;
  static constexpr int64_t kProbeBufferBytes = 1000;
  static constexpr CacheSizes kCaches{.l2_bytes = 100, .l3_bytes = 10'000};

  // The microseconds that each probe takes, by limit. A test may change them between runs.
  std::map<Limit, std::vector<int>> probe_us;
  std::chrono::nanoseconds now{};
  int64_t resident_bytes = 0;

  Instruments instruments() {
    return {[this] { return now; }, [this] { return resident_bytes; }, kCaches};
  }

  DeviceInfo info() const override { return {"fake", "Abacus", "beads", 2}; }
  int page_tokens() const override { return reference_->page_tokens(); }
  Footprint footprint(const Graph& graph, const Extents& most) const override {
    return reference_->footprint(graph, most);
  }
  std::unique_ptr<Program> compile(Graph graph, const Capacity& capacity) override {
    return reference_->compile(std::move(graph), capacity);
  }

  std::vector<Probe> probes(Limit limit) override {
    std::vector<Probe> probes;
    for (size_t i = 0; i < probe_us[limit].size(); ++i) {
      resident_bytes += kProbeBufferBytes;
      probes.push_back({"way " + std::to_string(i), kProbeWork,
                        [this, limit, i] { now += std::chrono::microseconds(probe_us[limit][i]); }});
    }
    return probes;
  }

 private:
  std::unique_ptr<Backend> reference_ = make_reference_backend(4);
};

}  // namespace assay::test
