#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// The values that flags take. Each error names `flag`, what was found and what is needed.
namespace assay::cli {

int parse_integer(std::string_view flag, std::string_view text, int least);
uint64_t parse_unsigned(std::string_view flag, std::string_view text);
// Finite.
double parse_number(std::string_view flag, std::string_view text);
// Such as "5,9,2", "5 9 2" or "[5, 9, 2]". It may be empty.
std::vector<int> parse_integers(std::string_view flag, std::string_view text, int least);
// Such as "8G", "1.5GiB" or "512MB", all in powers of 1024. A bare number is bytes.
int64_t parse_size(std::string_view flag, std::string_view text);

}  // namespace assay::cli
