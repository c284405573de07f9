#include "measure/text_table.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace assay {

std::string lay_out(const TextTable& table) {
  if (table.rows.empty()) return "";
  std::vector<std::string> lines(table.rows.size() + 1);
  for (size_t column = 0; column < table.headings.size(); ++column) {
    const auto& [title, numeric] = table.headings[column];
    size_t width = 0;
    for (const auto& row : table.rows) width = std::max(width, row[column].size());
    if (width == 0) continue;
    width = std::max(width, title.size());
    for (size_t i = 0; i < lines.size(); ++i) {
      const std::string& cell = i == 0 ? title : table.rows[i - 1][column];
      lines[i] += numeric ? fmt::format("{:>{}}  ", cell, width) : fmt::format("{:<{}}  ", cell, width);
    }
  }
  std::string text;
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string paragraph(const TextTable& table) { return table.rows.empty() ? "" : '\n' + lay_out(table); }

}  // namespace assay
