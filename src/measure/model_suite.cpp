#include "measure/model_suite.hpp"

#include <algorithm>
#include <utility>

#include "measure/model_bench.hpp"

namespace assay {
namespace {

std::vector<ModelCase> wanted_cases(const Bench& bench, const ModelSizes& sizes) {
  std::vector<ModelCase> cases = list_cases(sizes);
  std::vector<std::string> names(cases.size());
  std::ranges::transform(cases, names.begin(), &ModelCase::name);
  bench.require_match(names);
  std::erase_if(cases, [&](const ModelCase& work) { return !bench.wants(work.name()); });
  return cases;
}

}  // namespace

Report run_model_suite(Bench& bench, const ModelFiles& model, EngineOptions options,
                       const ModelSizes& sizes) {
  const std::vector<ModelCase> wanted = wanted_cases(bench, sizes);
  options = ModelBench::options_for(options, std::ranges::max(wanted, {}, &ModelCase::batch).batch);
  auto [cases, notes] = keep_fitting(wanted, sizes, plan_budget(bench.backend(), model, options),
                                     bench.backend().page_tokens());

  ModelBench loaded(bench, model, options);
  Report report{.notes = std::move(notes)};
  for (const ModelCase& work : cases) {
    report.rows.push_back(loaded.measure(work, [&](ModelDriver& driver) { return driver.run(work); }));
  }
  report.machine = bench.machine();
  report.model = loaded.use();
  return report;
}

}  // namespace assay
