#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "base/byte_size.hpp"
#include "measure/limits.hpp"
#include "measure/report.hpp"

namespace assay {
namespace {

// At least three significant digits, and never an exponent.
std::string format_number(double value) {
  const int decimals = value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string format_time(double us) {
  if (us >= 1e6) return format_number(us / 1e6) + " s";
  if (us >= 1e3) return format_number(us / 1e3) + " ms";
  return format_number(us) + " us";
}

std::string format_reading(const Reading& reading) {
  const std::string_view unit = reading.limit == Limit::int8_peak ? "GOP/s"
                                : is_bandwidth(reading.limit)     ? "GB/s"
                                                                  : "GFLOP/s";
  return fmt::format("{} {}", format_number(reading.per_s / 1e9), unit);
}

// The limit that the row's share refers to, named unless the row is its probe.
std::string format_binding_limit(const Row& row) {
  const std::optional<Reading> limit = row.binding_limit();
  if (!limit) return "";
  if (row.name == name_of(limit->limit)) return format_reading(*limit);
  return fmt::format("{} {}", format_reading(*limit), name_of(limit->limit));
}

std::string format_share(const Row& row) {
  const std::optional<double> share = row.limit_share();
  return share ? fmt::format("{:.0f}%", *share * 100) : "";
}

struct Column {
  std::string_view title;
  bool numeric = true;
  std::string (*cell)(const Row&);
};

constexpr Column kColumns[] = {
    {"row", false, [](const Row& row) { return row.name; }},
    {"device", false, [](const Row& row) { return row.device; }},
    {"tokens/s", true,
     [](const Row& row) { return row.tokens > 0 ? format_number(row.tokens_per_s()) : ""; }},
    {"median", true, [](const Row& row) { return format_time(row.timing.median_us); }},
    {"p95", true, [](const Row& row) { return format_time(row.timing.p95_us); }},
    {"best", true, [](const Row& row) { return format_time(row.timing.best_us); }},
    {"share", true, format_share},
    {"limit", false, format_binding_limit},
    {"kernel", false, [](const Row& row) { return row.kernel; }},
};

// Leaves out the columns that no row fills.
std::string format_rows(const std::vector<Row>& rows) {
  std::vector<std::string> lines(rows.size() + 1);
  for (const Column& column : kColumns) {
    std::vector<std::string> cells{std::string(column.title)};
    for (const Row& row : rows) cells.push_back(column.cell(row));
    if (std::all_of(cells.begin() + 1, cells.end(), [](const auto& cell) { return cell.empty(); })) continue;
    size_t width = 0;
    for (const std::string& cell : cells) width = std::max(width, cell.size());
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(width - cells[i].size(), ' ');
      lines[i] += (column.numeric ? padding + cells[i] : cells[i] + padding) + "  ";
    }
  }
  std::string text;
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string format_machine(const DeviceInfo& device) {
  return fmt::format("{}, {}{}{} thread{}\n", device.hardware, device.isa, device.isa.empty() ? "" : ", ",
                     device.threads, device.threads == 1 ? "" : "s");
}

std::string format_model(const ModelUse& model) {
  return fmt::format("load         {} of {} weights in {}, {} GB/s\n", format_bytes(model.weight_bytes),
                     model.random_weights ? "random" : "stored", format_time(model.load_s * 1e6),
                     format_number(model.load_bytes_per_s() / 1e9)) +
         fmt::format("peak memory  {}, against a bound of {} with {} of KV pages and {} of arena\n",
                     format_bytes(model.peak_resident_bytes), format_bytes(model.memory_bound_bytes()),
                     format_bytes(model.kv_bytes), format_bytes(model.arena_bytes));
}

}  // namespace

std::string format_table(const Report& report) {
  std::string text = format_machine(report.machine.device) + '\n' + format_rows(report.rows);
  if (report.model) text += '\n' + format_model(*report.model);
  if (!report.notes.empty()) text += '\n';
  for (const std::string& note : report.notes) text += note + '\n';
  return text;
}

}  // namespace assay
