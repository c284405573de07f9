#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "graph/backend.hpp"
#include "measure/conformance/rounding_model.hpp"
#include "measure/conformance/script.hpp"

namespace assay::conformance {

// Watches the oracle and carries a worst-case error through each node, from the magnitudes that it sees. So
// every graph gets its tolerances from the rounding alone.
class ErrorBounds final : public Observer {
 public:
  ErrorBounds(const Graph& graph, int page_tokens);

  // Call before the oracle performs the step.
  void begin(const Step& step);
  void after(const Launch& launch, Program& program) override;

  Estimates operator[](Value value) const { return estimates_[value.id]; }

 private:
  struct Token {
    std::vector<Estimate> keys;
    std::vector<Estimate> values;
  };

  void write_tokens(Value kv_write);
  void attend(Value attention);
  int64_t slot_of(const Node& node, size_t row, int64_t position) const;

  const Graph& graph_;
  int page_tokens_;
  std::vector<std::vector<Estimate>> estimates_;      // By value id.
  std::map<Value, std::vector<double>> splits_;       // By weight, for matmuls that may multiply codes.
  std::map<Value, std::map<int64_t, Token>> caches_;  // By KV write, then by slot.
};

}  // namespace assay::conformance
