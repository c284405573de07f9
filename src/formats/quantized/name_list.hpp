#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace assay::quantized {

// A module's name without the "model." and "language_model." that tools put before it, in either order.
std::string_view bare_name(std::string_view module);

// The modules that a setting picks out.
class NameList {
 public:
  enum class Syntax {
    fragments,  // Any part of a name.
    globs,      // Whole names, where * is any text.
    patterns,   // Whole names, or "re:" and a regular expression for the start of one.
  };

  NameList(const std::vector<std::string>& entries, Syntax syntax);

  // An expression may have classes, groups, |, *, +, ?, ^, $, \d and \w. Others, and those that take too
  // long, match nothing.
  bool contains(std::string_view module) const;
  // Lists that count their work in the same `steps`, from zero, share the limit on it.
  bool contains(std::string_view module, int& steps) const;

 private:
  std::set<std::string, std::less<>> names_;
  std::vector<std::string> expressions_;
};

}  // namespace assay::quantized
