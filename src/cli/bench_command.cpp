#include <algorithm>
#include <optional>

#include "api/model_files.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "measure/limits_suite.hpp"
#include "measure/model_suite.hpp"

namespace assay::cli {
namespace {

std::vector<Compute> open_devices(ComputeOptions options) {
  const std::string list = options.device;
  std::vector<Compute> devices;
  for (size_t start = 0; start <= list.size(); start += options.device.size() + 1) {
    options.device = list.substr(start, std::min(list.find(',', start), list.size()) - start);
    devices.push_back(open_compute(options));
  }
  return devices;
}

}  // namespace

int run_bench(const BenchOptions& options) {
  const BenchSettings settings{.warmups = options.warmup,
                               .iterations = options.iterations,
                               .filter = options.filter.value_or(""),
                               .progress = print_note};
  validate(settings);
  const ModelSizes sizes{options.prompt, options.generate, options.depth, options.batch};
  const std::vector<Compute> devices = open_devices(options.compute);

  std::optional<ModelFiles> model;
  if (options.suite == BenchSuite::model) {
    model = fetch_model_files(*ModelSource::open(options.model.value_or(""), download_display()),
                              options.compute.random_weights);
  }

  std::optional<Report> report;
  for (const Compute& device : devices) {
    Bench bench(*device.backend, settings);
    const Report part =
        model ? run_model_suite(bench, *model, device.engine, sizes) : run_limits_suite(bench);
    if (report) {
      report->append(part);
    } else {
      report = part;
    }
  }
  print(options.json ? format_json(*report) : format_table(*report));
  return kExitDone;
}

}  // namespace assay::cli
