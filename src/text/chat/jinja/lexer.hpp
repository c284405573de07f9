#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace assay::jinja {

struct Token {
  enum class Kind {
    data,
    output_begin,
    output_end,
    tag_begin,
    tag_end,
    name,
    string,
    integer,
    real,
    symbol,
    end
  };

  Kind kind;
  std::string text;  // A string's escapes are resolved, and a number has no underscores.
  int line;
};

// Cuts valid UTF-8 into tokens, the last of kind `end`. Comments are dropped, line ends become "\n", and
// white space is trimmed as with `trim_blocks` and `lstrip_blocks`. On an error, `line` says where it is.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace assay::jinja
