#pragma once

#include <cstdint>
#include <vector>

#include "measure/conformance/script.hpp"

namespace assay::conformance {

struct Place {
  int32_t sequence = 0;
  int32_t position = 0;
};
using Places = std::vector<Place>;

// Positions [first, end) of a sequence.
Places stretch(int32_t sequence, int32_t first, int32_t end);
Places operator+(Places a, const Places& b);
Places shuffled(Places places);

// Writes the steps of a script that uses the KV cache. Sequences get shuffled pages of the back end's own
// size, and each table entry that a step must not read is -1.
//
// Keys have a row per token and queries a row per output, so a long context costs few queries.
class PagedBatches {
 public:
  // There is one KV group for each of `windows`.
  PagedBatches(Script& script, int sequences, int longest, const std::vector<int>& windows);

  Paging writes(int group) const { return {written_.positions, written_.sequences, groups_[group].table}; }
  Paging queries(int group) const { return {queried_.positions, queried_.sequences, groups_[group].table}; }

  Step& run(const Places& writes, const Places& queries);
  Step& run(const Places& rows) { return run(rows, rows); }
  // From the next step on, `to` starts with `length` tokens of `from`: whole pages shared, and one copied.
  void fork(int32_t from, int32_t to, int length);

 private:
  struct RowInputs {
    Value positions;
    Value sequences;
  };
  struct Group {
    int window = 0;
    Value table;
    std::vector<int32_t> pages;  // [sequences, width_]
  };

  std::vector<int32_t> table_for(const Group& group, const Places& writes, const Places& queries) const;

  Script& script_;
  int sequences_;
  int width_;
  RowInputs written_;
  RowInputs queried_;
  std::vector<Group> groups_;
  std::vector<PageCopy> copies_;
};

}  // namespace assay::conformance
