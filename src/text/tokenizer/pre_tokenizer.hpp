#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "text/tokenizer/pattern.hpp"

namespace assay::tokenization {

// A stretch of text that is not empty.
struct Word {
  std::string_view text;
  bool starts_input = false;
};

// Cuts text into words. Words flow through the stages one at a time, so no list of them is ever built.
class PreTokenizer {
 public:
  using Stage =
      std::function<void(const Word& word, RegexBudget& budget, FunctionRef<void(const Word&)> emit)>;

  PreTokenizer(std::vector<Stage> stages, bool emits_raw_bytes)
      : stages_(std::move(stages)), emits_raw_bytes_(emits_raw_bytes) {}

  void split(const Word& text, RegexBudget& budget, FunctionRef<void(const Word&)> emit) const;

  // Whether words still need their byte-level spelling. A last stage leaves it out, since cached words
  // can do without it.
  bool emits_raw_bytes() const { return emits_raw_bytes_; }

 private:
  std::vector<Stage> stages_;
  bool emits_raw_bytes_;
};

PreTokenizer read_pre_tokenizer(JsonNode root);

}  // namespace assay::tokenization
