#pragma once

#include <string_view>

#include "text/tokenizer/pattern.hpp"

// Hand-written equivalents of the regexes that most checkpoints use. They take linear time and no memory.
namespace assay::tokenization {

inline constexpr std::string_view kGpt2Regex =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kLlama3Regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kQwenRegex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kFalconRegex = "[0-9][0-9][0-9]";

// The scanner for one of the regexes above, or null.
PatternPtr scanner_for(std::string_view regex);

// \w+|[^\w\s]+, with the \w of Rust's regex library.
PatternPtr word_scanner();

}  // namespace assay::tokenization
