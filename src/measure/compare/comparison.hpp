#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/json_fwd.hpp"
#include "measure/compare/judgement.hpp"
#include "measure/compare/saved_run.hpp"

namespace assay {

struct RowId {
  std::string name;
  std::string device;

  auto operator<=>(const RowId&) const = default;
};

struct ComparedRow {
  RowId id;
  Judgement judgement;
};

struct Comparison {
  double threshold = 0;
  std::vector<ComparedRow> rows;  // In the old run's order.
  std::vector<RowId> vanished;
  std::vector<RowId> added;
  std::vector<std::string> warnings;

  int64_t count(Change change) const;
  bool passed() const { return count(Change::slower) == 0; }
};

// Rows match by name and device, and those that share both match in order. No match at all is an error.
Comparison compare_runs(const SavedRun& old_run, const SavedRun& new_run,
                        double threshold = kDefaultSlowdownThreshold);

Json to_json(const Comparison& comparison);
// Ends in a newline, and leaves out the warnings.
std::string format_table(const Comparison& comparison);

}  // namespace assay
