#include "measure/conformance/choices.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <vector>

namespace assay::conformance {
namespace {

// Compares as TopK orders: NaN first, then by value, then the lower column.
using Rank = std::tuple<bool, double, int64_t>;

Rank rank_of(Estimates row, int64_t column, double errors) {
  const Estimate x = row[column];
  if (std::isnan(x.value)) return {true, 0, -column};
  return {false, x.value + errors * x.error, -column};
}

// Whether each choice, raised by `favour` times its error, beats all later ones and all the rest, lowered so.
bool is_in_order(Estimates row, std::span<const double> columns, double favour) {
  std::vector<bool> chosen(row.size());
  for (const double column : columns) {
    if (column < 0 || column >= static_cast<double>(row.size())) return false;
    if (chosen[static_cast<size_t>(column)]) return false;
    chosen[static_cast<size_t>(column)] = true;
  }
  std::optional<Rank> rival;
  const auto consider = [&](int64_t column) {
    const Rank rank = rank_of(row, column, -favour);
    rival = std::max(rival.value_or(rank), rank);
  };
  for (int64_t column = 0; column < std::ssize(row); ++column) {
    if (!chosen[column]) consider(column);
  }
  for (size_t i = columns.size(); i-- > 0;) {
    const auto column = static_cast<int64_t>(columns[i]);
    if (rival && !(rank_of(row, column, favour) > *rival)) return false;
    consider(column);
  }
  return true;
}

}  // namespace

bool may_be_top_k(Estimates row, std::span<const double> columns) { return is_in_order(row, columns, 1); }

bool must_be_top_k(Estimates row, std::span<const double> columns) { return is_in_order(row, columns, -1); }

}  // namespace assay::conformance
