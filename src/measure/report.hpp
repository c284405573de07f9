#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/backend.hpp"
#include "measure/timing.hpp"

namespace assay {

// A limit as it was measured beside a row.
struct Reading {
  Limit limit = Limit::memory_bandwidth;
  double per_s = 0;
  std::vector<double> all_per_s = {};  // Those of which it is the median, in the order taken.
};

// One timed piece of work. The cost and the tokens are those of one sample.
struct Row {
  std::string name;
  std::string device;
  std::string kernel;  // Several are joined by " + ". Empty for a whole model.
  Timing timing;
  Cost cost;
  int64_t tokens = 0;
  std::optional<Reading> bandwidth;
  std::optional<Reading> peak;
  int calls_per_sample = 1;           // A sample is the mean of so many calls.
  std::optional<int64_t> work_bytes;  // Memory beyond the parameters, the inputs and the output.

  // Whichever of the two readings asks for more time.
  std::optional<Reading> binding_limit() const;
  // The least time that the limits allow, over the median.
  std::optional<double> limit_share() const;
  double tokens_per_s() const { return static_cast<double>(tokens) / timing.median_us * 1e6; }
};

struct Machine {
  DeviceInfo device;
  std::optional<double> bytes_per_s;  // From memory.
  std::optional<double> flops_per_s;  // In f32.
};

// What it took to load and hold a model.
struct ModelUse {
  std::string family;
  bool random_weights = false;
  std::string activations = "f32";  // As --activations spells it.
  DType kv = DType::f16;
  double load_s = 0;
  int64_t weight_bytes = 0;  // As stored.
  int64_t kv_bytes = 0;
  int64_t arena_bytes = 0;
  int64_t peak_resident_bytes = 0;  // Less the probes' buffers.

  double load_bytes_per_s() const { return static_cast<double>(weight_bytes) / load_s; }
  // What the peak is promised to stay under.
  int64_t memory_bound_bytes() const {
    return (weight_bytes + kv_bytes) * 115 / 100 + 100'000'000 + arena_bytes;
  }
};

// A test of a result, rather than of a time.
struct Verdict {
  std::string name;
  std::string device;
  std::optional<std::string> fault;  // Nothing if it passed.
};

struct Report {
  Machine machine;
  std::optional<ModelUse> model;
  std::vector<Row> rows;
  std::vector<std::string> notes;
  std::vector<Verdict> checks;

  bool passed() const;
  // Takes the rows, notes and checks of another device. The machine and the model stay those of the first,
  // since a process has only one peak memory.
  void append(const Report& other);
};

// Each ends in a newline.
std::string format_json(const Report& report);
std::string format_table(const Report& report);
// One line for each row, with the times on each report's device, and the first one's speedup over the others.
std::string format_side_by_side(const std::vector<Report>& reports);

}  // namespace assay
