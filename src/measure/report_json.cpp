#include "base/json.hpp"
#include "measure/limits.hpp"
#include "measure/report.hpp"

namespace assay {
namespace {

constexpr int kFormat = 1;
constexpr double kGiga = 1e9;

Json number_or_null(std::optional<double> value, double unit = 1) {
  return value ? Json(*value / unit) : Json();
}

Json json_of(const Machine& machine) {
  return {{"cpu", machine.device.hardware},
          {"isa", machine.device.isa},
          {"threads", machine.device.threads},
          {"bandwidth_gb_s", number_or_null(machine.bytes_per_s, kGiga)},
          {"peak_gflop_s", number_or_null(machine.flops_per_s, kGiga)}};
}

Json json_of(const ModelUse& model) {
  return {{"family", model.family},
          {"random_weights", model.random_weights},
          {"activations", name_of(model.activations)},
          {"kv", name_of(model.kv)},
          {"load_s", model.load_s},
          {"load_gb_s", model.load_bytes_per_s() / kGiga},
          {"weight_bytes", model.weight_bytes},
          {"kv_bytes", model.kv_bytes},
          {"arena_bytes", model.arena_bytes},
          {"peak_resident_bytes", model.peak_resident_bytes},
          {"memory_bound_bytes", model.memory_bound_bytes()}};
}

Json json_of(const Row& row) {
  Json json = {{"name", row.name},
               {"device", row.device},
               {"median_us", row.timing.median_us},
               {"p95_us", row.timing.p95_us},
               {"best_us", row.timing.best_us},
               {"mean_us", row.timing.mean_us},
               {"bytes", row.cost.bytes},
               {"flops", row.cost.flops},
               {"limit_share", number_or_null(row.limit_share())}};
  if (!row.kernel.empty()) json["kernel"] = row.kernel;
  if (row.tokens > 0) {
    json["tokens"] = row.tokens;
    json["tokens_per_s"] = row.tokens_per_s();
  }
  if (row.bandwidth) {
    json["bandwidth"] = name_of(row.bandwidth->limit);
    json["bandwidth_gb_s"] = row.bandwidth->per_s / kGiga;
  }
  if (row.peak) {
    json["peak"] = name_of(row.peak->limit);
    json["peak_gflop_s"] = row.peak->per_s / kGiga;
  }
  json["samples_us"] = row.timing.samples_us;
  return json;
}

}  // namespace

std::string format_json(const Report& report) {
  Json json = {{"format", kFormat}, {"machine", json_of(report.machine)}};
  if (report.model) json["model"] = json_of(*report.model);
  json["rows"] = Json::array();
  for (const Row& row : report.rows) json["rows"].push_back(json_of(row));
  json["notes"] = report.notes;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace assay
