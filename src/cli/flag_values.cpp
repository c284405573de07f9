#include "cli/flag_values.hpp"

#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/trim.hpp"
#include "formats/untrusted_text.hpp"

namespace assay::cli {
namespace {

[[noreturn]] void refuse(std::string_view flag, std::string_view text, std::string_view wanted) {
  fail("{}: found \"{}\" where {} is needed.", flag, excerpt(text), wanted);
}

// The number that is the whole of `text`, in decimal.
template <typename Number>
std::optional<Number> to_number(std::string_view text) {
  text = trimmed(text);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return {};
  return number;
}

// As a power of 1024.
std::optional<int> to_unit(std::string unit) {
  for (char& letter : unit) letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 32) : letter;
  if (unit.empty() || unit == "B") return 0;
  const size_t power = std::string_view("KMGT").find(unit.front());
  unit.erase(0, 1);
  if (power == std::string_view::npos || !(unit.empty() || unit == "B" || unit == "I" || unit == "IB"))
    return {};
  return static_cast<int>(power) + 1;
}

}  // namespace

int parse_integer(std::string_view flag, std::string_view text, int least) {
  const std::optional<int> number = to_number<int>(text);
  if (!number || *number < least) {
    refuse(flag, text, fmt::format("a whole number from {} to {}", least, std::numeric_limits<int>::max()));
  }
  return *number;
}

uint64_t parse_unsigned(std::string_view flag, std::string_view text) {
  const std::optional<uint64_t> number = to_number<uint64_t>(text);
  if (!number) refuse(flag, text, "a whole number from 0 to 2^64 - 1");
  return *number;
}

double parse_number(std::string_view flag, std::string_view text) {
  const std::optional<double> number = to_number<double>(text);
  if (!number || !std::isfinite(*number)) refuse(flag, text, "a number, such as 0.7,");
  return *number;
}

std::vector<int> parse_integers(std::string_view flag, std::string_view text, int least) {
  std::string_view rest = trimmed(text);
  if (rest.starts_with('[') && rest.ends_with(']')) rest = trimmed(rest.substr(1, rest.size() - 2));
  std::vector<int> numbers;
  while (!rest.empty()) {
    const std::string_view item = rest.substr(0, rest.find_first_of(", \t\r\n"));
    numbers.push_back(parse_integer(flag, item, least));
    rest = trimmed(rest.substr(item.size()));
    if (rest.starts_with(',')) rest = trimmed(rest.substr(1));
  }
  return numbers;
}

int64_t parse_size(std::string_view flag, std::string_view text) {
  const std::string_view size = trimmed(text);
  const std::string_view digits = size.substr(0, size.find_first_not_of("0123456789."));
  const std::optional<double> count = to_number<double>(digits);
  const std::optional<int> power = to_unit(std::string(trimmed(size.substr(digits.size()))));
  const double bytes = count && power ? std::ldexp(*count, 10 * *power) : 0;
  if (bytes < 1 || bytes > 0x1p62) refuse(flag, text, "a size, such as 8G or 512M,");
  return static_cast<int64_t>(bytes);
}

}  // namespace assay::cli
