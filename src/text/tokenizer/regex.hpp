#pragma once

#include <string>
#include <string_view>

#include "text/tokenizer/pattern.hpp"

// Everything that calls Oniguruma.
namespace assay::tokenization {

// Errors, in compiling and in matching, name `place`.
PatternPtr compile_regex(std::string_view regex, std::string place);

// Visits the first and last code of each range in \p{property}.
void for_each_code_range(std::string_view property, FunctionRef<void(char32_t, char32_t)> visit);

}  // namespace assay::tokenization
