#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "measure/bench.hpp"
#include "suites/problem.hpp"

namespace assay::suites {

// A row of a suite. Nothing is built until it is wanted.
struct Case {
  std::string name;
  std::function<Value(Problem&)> build;  // Returns the output.
};
using Cases = std::vector<Case>;

Problem build_problem(const Case& row);

// Checks and times a suite's rows on one device, and gathers the report.
class Runner {
 public:
  Runner(Bench& bench, const Device& device, const Repeats& repeats)
      : bench_(&bench), device_(device), repeats_(repeats) {}

  // It is an error if the filter matches none of these.
  void require_match(const Cases& cases, const std::vector<std::string>& other_names = {}) const;
  // Those that pass the filter.
  Cases wanted(Cases cases) const;

  // Holds all in memory at once, and spreads each one's samples over the whole time.
  void time_together(const Cases& cases);
  void time_one_by_one(const Cases& cases);

  Report& report() { return report_; }
  // Null if it was not timed.
  const Row* row(std::string_view name) const;
  Report finish();

 private:
  Bench* bench_;
  Device device_;
  Repeats repeats_;
  Report report_;
};

}  // namespace assay::suites
