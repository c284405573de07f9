#include <fmt/core.h>

#include "base/json.hpp"
#include "formats/untrusted_text.hpp"
#include "measure/compare/comparison.hpp"
#include "measure/text_table.hpp"
#include "measure/units.hpp"

namespace assay {
namespace {

struct Wording {
  const char* key;
  const char* verdict;
};

Wording wording_of(Change change) {
  switch (change) {
    case Change::slower:
      return {"slower", "SLOWER"};
    case Change::faster:
      return {"faster", "faster"};
    case Change::slower_machine:
      return {"slower_machine", "the machine was slower"};
    case Change::faster_machine:
      return {"faster_machine", "the machine was faster"};
    case Change::too_short:
      return {"too_short", "too short to judge"};
    case Change::same:
      break;
  }
  return {"same", ""};
}

std::string format_ratio(double ratio) { return fmt::format("{:+.1f}%", (ratio - 1) * 100); }

Json json_of(const RowId& id) { return {{"name", id.name}, {"device", id.device}}; }

Json json_of(const std::vector<RowId>& ids) {
  Json list = Json::array();
  for (const RowId& id : ids) list.push_back(json_of(id));
  return list;
}

}  // namespace

Json to_json(const Comparison& comparison) {
  Json rows = Json::array();
  for (const auto& [id, judgement] : comparison.rows) {
    Json& row = rows.emplace_back(json_of(id));
    row["old_us"] = judgement.old_us;
    row["new_us"] = judgement.new_us;
    row["slowdown"] = judgement.slowdown();
    row["noise"] = judgement.noise;
    row["machine_slowdown"] = judgement.machine_slowdown;
    row["change"] = wording_of(judgement.change).key;
  }
  return {{"passed", comparison.passed()},
          {"threshold", comparison.threshold},
          {"rows", std::move(rows)},
          {"vanished", json_of(comparison.vanished)},
          {"added", json_of(comparison.added)},
          {"warnings", comparison.warnings}};
}

std::string format_table(const Comparison& comparison) {
  TextTable table{.headings = {{"row", false},
                               {"device", false},
                               {"old"},
                               {"new"},
                               {"change"},
                               {"noise"},
                               {"limits"},
                               {"verdict", false}}};
  for (const auto& [id, judgement] : comparison.rows) {
    table.rows.push_back({excerpt(id.name), excerpt(id.device), format_time(judgement.old_us),
                          format_time(judgement.new_us), format_ratio(judgement.slowdown()),
                          fmt::format("{:.1f}%", judgement.noise * 100),
                          format_ratio(judgement.machine_slowdown), wording_of(judgement.change).verdict});
  }
  const auto add_unmatched = [&](const std::vector<RowId>& ids, const char* verdict) {
    for (const RowId& id : ids)
      table.rows.push_back({excerpt(id.name), excerpt(id.device), "", "", "", "", "", verdict});
  };
  add_unmatched(comparison.vanished, "vanished");
  add_unmatched(comparison.added, "new");

  return lay_out(table) +
         fmt::format(
             "\n{}: {} slower and {} faster of {} compared, at a threshold of {:g}%; {} vanished, {} new\n",
             comparison.passed() ? "passed" : "FAILED", comparison.count(Change::slower),
             comparison.count(Change::faster), comparison.rows.size(), comparison.threshold * 100,
             comparison.vanished.size(), comparison.added.size());
}

}  // namespace assay
