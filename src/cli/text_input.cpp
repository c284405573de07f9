#include "cli/text_input.hpp"

#include <vector>

#include "base/error.hpp"
#include "base/input_file.hpp"
#include "base/terminal.hpp"
#include "base/utf8.hpp"

namespace assay::cli {

void require_one_input(std::initializer_list<InputChoice> choices) {
  std::vector<std::string_view> used;
  std::string names;
  for (const auto& [name, is_used] : choices) {
    if (is_used) used.push_back(name);
    names += fmt::format("{}, ", name);
  }
  if (used.size() > 1) fail("found both {} and {}. Give only one of them.", used[0], used[1]);
  if (used.empty() && is_terminal(Stream::input)) {
    fail("found no input. Give {}or pipe text to standard input.", names);
  }
}

std::string read_input(const std::filesystem::path& file) {
  return file == "-" ? read_standard_input(kMaxInputBytes) : read_file(file, kMaxInputBytes);
}

std::string input_name(const std::filesystem::path& file) {
  return file == "-" ? "standard input" : file.string();
}

std::string read_saved_text(const std::optional<std::filesystem::path>& file) {
  const std::filesystem::path path = file.value_or("-");
  std::string text = decode_saved_text(read_input(path), input_name(path));
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n') continue;
    text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
  return text;
}

}  // namespace assay::cli
