#pragma once

#include <memory>
#include <optional>
#include <string>

namespace assay::cli {

// The messages of a chat, from standard input.
class LineReader {
 public:
  // On a terminal lines can be edited and recalled, one that ends in a backslash goes on, a paste stays
  // whole, and Ctrl-C discards what was typed. From a pipe they are taken as they are, and Ctrl-C is the end.
  static std::unique_ptr<LineReader> open();
  virtual ~LineReader() = default;

  virtual bool is_interactive() const = 0;
  // Without its line end. Nothing once the input has ended.
  virtual std::optional<std::string> read() = 0;
};

}  // namespace assay::cli
