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

// A column's text, from its title down.
struct Cells {
  bool numeric = true;
  std::vector<std::string> lines;
};

// Leaves out the columns that no row fills.
std::string align(const std::vector<Cells>& columns) {
  std::vector<std::string> lines(columns.front().lines.size());
  if (lines.size() == 1) return "";
  for (const auto& [numeric, cells] : columns) {
    if (std::all_of(cells.begin() + 1, cells.end(), [](const auto& cell) { return cell.empty(); })) continue;
    size_t width = 0;
    for (const std::string& cell : cells) width = std::max(width, cell.size());
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(width - cells[i].size(), ' ');
      lines[i] += (numeric ? padding + cells[i] : cells[i] + padding) + "  ";
    }
  }
  std::string text = "\n";
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string format_rows(const std::vector<Row>& rows) {
  std::vector<Cells> columns;
  for (const Column& column : kColumns) {
    Cells& cells = columns.emplace_back(Cells{column.numeric, {std::string(column.title)}});
    for (const Row& row : rows) cells.lines.push_back(column.cell(row));
  }
  return align(columns);
}

const Row* find_row(const Report& report, const std::string& name) {
  const auto row = std::ranges::find(report.rows, name, &Row::name);
  return row == report.rows.end() ? nullptr : &*row;
}

// A row that failed its check on one device has no times there.
std::string format_rows_side_by_side(const std::vector<Report>& reports,
                                     const std::vector<std::string>& names) {
  std::vector<Cells> columns{{false, {"row"}}};
  for (const std::string& name : names) columns[0].lines.push_back(name);
  for (const Report& report : reports) {
    Cells medians{true, {report.machine.device.device + " median"}};
    Cells p95s{true, {"p95"}};
    Cells speedups{true, {reports.front().machine.device.device + " speedup"}};
    for (const std::string& name : names) {
      const Row* row = find_row(report, name);
      const Row* first = find_row(reports.front(), name);
      const bool compares = row != nullptr && first != nullptr && row != first;
      medians.lines.push_back(row != nullptr ? format_time(row->timing.median_us) : "");
      p95s.lines.push_back(row != nullptr ? format_time(row->timing.p95_us) : "");
      speedups.lines.push_back(compares ? format_number(row->timing.median_us / first->timing.median_us) + "x"
                                        : "");
    }
    columns.insert(columns.end(), {medians, p95s, speedups});
  }
  return align(columns);
}

std::string format_remarks(const Report& report) {
  std::string text = report.notes.empty() && report.checks.empty() ? "" : "\n";
  for (const std::string& note : report.notes) text += note + '\n';
  for (const auto& [name, device, fault] : report.checks)
    text += fmt::format("{} on {}: {}\n", name, device, fault ? "FAILED: " + *fault : "passed");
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
  std::string text = format_machine(report.machine.device) + format_rows(report.rows);
  if (report.model) text += '\n' + format_model(*report.model);
  return text + format_remarks(report);
}

std::string format_side_by_side(const std::vector<Report>& reports) {
  std::string text;
  Report joined;
  for (const Report& report : reports) {
    text += report.machine.device.device + ": " + format_machine(report.machine.device);
    joined.append(report);
  }
  std::vector<std::string> names;
  for (const Row& row : joined.rows) {
    if (std::ranges::find(names, row.name) == names.end()) names.push_back(row.name);
  }
  return text + format_rows_side_by_side(reports, names) + format_remarks(joined);
}

}  // namespace assay
