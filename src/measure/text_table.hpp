#pragma once

#include <string>
#include <vector>

namespace assay {

struct TextTable {
  struct Heading {
    std::string text;
    bool numeric = true;
  };
  std::vector<Heading> headings;
  std::vector<std::vector<std::string>> rows;  // Each has a cell for every heading.
};

// In aligned columns, each line with its newline. Leaves out the columns that no row fills.
std::string lay_out(const TextTable& table);
// The same after a blank line, or nothing if there are no rows.
std::string paragraph(const TextTable& table);

}  // namespace assay
