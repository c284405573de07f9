#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/function_ref.hpp"
#include "text/byte_range.hpp"
#include "text/tokenizer/json_node.hpp"
#include "text/tokenizer/limits.hpp"

namespace assay::tokenization {

// The backtracking that all regexes together may spend on one text.
struct RegexBudget {
  void allow_for(size_t text_bytes) { limit += kRegexStepsPerByte * text_bytes; }

  uint64_t limit = kRegexSteps;
  uint64_t spent = 0;
};

class Pattern {
 public:
  virtual ~Pattern() = default;

  // Visits the matches in valid UTF-8, left to right. They do not overlap, and may be empty.
  virtual void for_each_match(std::string_view text, RegexBudget& budget,
                              FunctionRef<void(ByteRange)> visit) const = 0;
};

using PatternPtr = std::shared_ptr<const Pattern>;

PatternPtr literal_pattern(std::string_view literal);

// Matches each single character that is in one of `classes`.
PatternPtr class_pattern(uint8_t classes);

// {"String": ...} or {"Regex": ...}.
PatternPtr read_pattern(JsonNode node);

}  // namespace assay::tokenization
