#include "measure/check_report.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/json.hpp"
#include "formats/untrusted_text.hpp"
#include "measure/text_table.hpp"
#include "measure/units.hpp"

namespace assay {
namespace {

std::string group_of(const std::string& name) { return name.substr(0, name.find('/')); }

struct Tally {
  int64_t cases = 0;
  int64_t failed = 0;
  const CheckedCase* worst = nullptr;

  void add(const CheckedCase& checked) {
    ++cases;
    if (!checked.result.passed()) ++failed;
    if (worst == nullptr || checked.result.worst_error > worst->result.worst_error) worst = &checked;
  }
};

Tally tally_of(const CheckReport& report) {
  Tally all;
  for (const CheckedCase& checked : report.cases) all.add(checked);
  return all;
}

std::string format_error(const CheckedCase& checked) {
  const double error = checked.result.worst_error;
  return std::isfinite(error) ? fmt::format("{:.1f}%", error * 100) : "unbounded";
}

Json json_of_error(const CheckedCase& checked) {
  return std::isfinite(checked.result.worst_error) ? Json(checked.result.worst_error) : Json();
}

}  // namespace

bool CheckReport::passed() const { return tally_of(*this).failed == 0; }

std::vector<conformance::Case> cases_matching(const std::string& filter) {
  std::vector<conformance::Case> cases;
  std::set<std::string> groups;
  for (conformance::Case& test : conformance::all_cases()) {
    groups.insert(group_of(test.name));
    if (test.name.find(filter) != std::string::npos) cases.push_back(std::move(test));
  }
  if (!cases.empty()) return cases;
  std::string list;
  for (const std::string& group : groups) list += (list.empty() ? "" : ", ") + group;
  fail("--filter: found \"{}\", which matches no case. Give a part of a name. They start with {}.",
       excerpt(filter), list);
}

Json to_json(const CheckReport& report) {
  Json cases = Json::array();
  for (const CheckedCase& checked : report.cases) {
    cases.push_back({{"name", checked.name},
                     {"passed", checked.result.passed()},
                     {"worst_error", json_of_error(checked)},
                     {"detail", checked.result.detail}});
  }
  const DeviceInfo& device = report.device;
  return {{"passed", report.passed()},
          {"device", device.device},
          {"machine", {{"cpu", device.hardware}, {"isa", device.isa}, {"threads", device.threads}}},
          {"worst_error", json_of_error(*tally_of(report).worst)},
          {"cases", std::move(cases)},
          {"notes", report.notes}};
}

std::string format_table(const CheckReport& report) {
  std::map<std::string, Tally> groups;
  std::string failures;
  for (const CheckedCase& checked : report.cases) {
    groups[group_of(checked.name)].add(checked);
    if (!checked.result.passed())
      failures += fmt::format("FAILED {}: {}\n", checked.name, checked.result.detail);
  }

  TextTable table{
      .headings = {{"group", false}, {"cases"}, {"failed"}, {"error / tolerance"}, {"worst case", false}}};
  for (const auto& [name, group] : groups) {
    table.rows.push_back({name, std::to_string(group.cases),
                          group.failed > 0 ? std::to_string(group.failed) : "", format_error(*group.worst),
                          group.worst->result.worst_error > 0 ? group.worst->name : ""});
  }

  const Tally all = tally_of(report);
  return fmt::format("{}\n{}\n{}{} of {} cases passed on {}; the worst error over its tolerance is {}\n",
                     format_machine(report.device), lay_out(table), failures, all.cases - all.failed,
                     all.cases, report.device.device, format_error(*all.worst));
}

}  // namespace assay
