#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

// Where a command's text comes from.
namespace assay::cli {

inline constexpr int64_t kMaxInputBytes = int64_t{1} << 30;

// A way to give the input, and whether it was used.
using InputChoice = std::pair<std::string_view, bool>;

// Refuses two of the `choices` at once. With none the input is standard input, and a terminal there is
// refused too, since the program would seem to hang.
void require_one_input(std::initializer_list<InputChoice> choices);

// A file's bytes. The name "-" stands for standard input.
std::string read_input(const std::filesystem::path& file);
std::string input_name(const std::filesystem::path& file);

// A file or else standard input, as UTF-8 with no byte-order mark and with LF for CRLF and CR.
std::string read_saved_text(const std::optional<std::filesystem::path>& file);

}  // namespace assay::cli
