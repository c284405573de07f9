#include "measure/report.hpp"

#include <algorithm>

#include "measure/limits.hpp"

namespace assay {
namespace {

double least_us(const Cost& cost, const Reading& reading) {
  return static_cast<double>(is_bandwidth(reading.limit) ? cost.bytes : cost.flops) / reading.per_s * 1e6;
}

}  // namespace

std::optional<Reading> Row::binding_limit() const {
  if (!bandwidth) return peak;
  return peak && least_us(cost, *peak) > least_us(cost, *bandwidth) ? peak : bandwidth;
}

std::optional<double> Row::limit_share() const {
  const std::optional<Reading> limit = binding_limit();
  if (!limit) return std::nullopt;
  return least_us(cost, *limit) / timing.median_us;
}

bool Report::passed() const {
  return std::ranges::none_of(checks, [](const Verdict& check) { return check.fault.has_value(); });
}

void Report::append(const Report& other) {
  checks.insert(checks.end(), other.checks.begin(), other.checks.end());
  rows.insert(rows.end(), other.rows.begin(), other.rows.end());
  for (const std::string& note : other.notes) {
    if (std::ranges::find(notes, note) == notes.end()) notes.push_back(note);
  }
}

}  // namespace assay
