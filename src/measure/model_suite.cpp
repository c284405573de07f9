#include "measure/model_suite.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "measure/model_driver.hpp"

namespace assay {
namespace {

constexpr Repeats kRepeats{.warmups = 1, .iterations = 10, .least_iterations = 3, .patience_s = 3};
// Each decode step reads all the weights, so a few warm up as much as many.
constexpr int kWarmUpSteps = 8;

std::vector<ModelCase> wanted_cases(const Bench& bench, const ModelSizes& sizes) {
  std::vector<ModelCase> cases = list_cases(sizes);
  std::vector<std::string> names(cases.size());
  std::ranges::transform(cases, names.begin(), &ModelCase::name);
  bench.require_match(names);
  std::erase_if(cases, [&](const ModelCase& work) { return !bench.wants(work.name()); });
  return cases;
}

int64_t stored_weight_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Value value : graph.needed_for(graph.outputs())) {
    if (graph[value].is<op::Parameter>()) bytes += graph[value].type.bytes({});
  }
  return bytes;
}

Row measure_case(Bench& bench, ModelDriver& driver, const ModelCase& work, DType activations) {
  if (work.depth > 0) {
    bench.announce(fmt::format("filling depth {} at batch {}", work.depth, work.batch));
    driver.fill(work);
  }

  ModelCase warm_up = work;
  if (work.phase == Phase::decode) warm_up.length = std::min(work.length, kWarmUpSteps);
  ModelSample sample;
  Row row = bench.measure({.name = work.name(),
                           .working_set_bytes = driver.working_set_bytes(work),
                           .activations = activations,
                           .warm_up = [&] { driver.run(warm_up); },
                           .sample_us =
                               [&] {
                                 sample = driver.run(work);
                                 return sample.us;
                               }},
                          kRepeats);
  row.cost = sample.cost;
  row.tokens = sample.tokens;
  return row;
}

}  // namespace

Report run_model_suite(Bench& bench, const ModelFiles& model, EngineOptions options,
                       const ModelSizes& sizes) {
  const std::vector<ModelCase> wanted = wanted_cases(bench, sizes);
  options.max_sequences = std::ranges::max(wanted, {}, &ModelCase::batch).batch;
  options.prefix_cache = true;
  const int page_tokens = bench.backend().page_tokens();
  auto [cases, notes] =
      keep_fitting(wanted, sizes, plan_budget(bench.backend(), model, options), page_tokens);

  bench.announce("loading");
  std::optional<Engine> engine;
  const double load_us =
      bench.instruments().time_us([&] { engine.emplace(bench.backend(), model, options); });

  Report report{.notes = std::move(notes)};
  ModelDriver driver(*engine, bench.instruments());
  for (const ModelCase& work : cases)
    report.rows.push_back(measure_case(bench, driver, work, options.activations));

  report.machine = bench.machine();
  report.model = {
      .family = engine->budget().model.family,
      .random_weights = !model.checkpoint,
      .activations = options.activations,
      .kv = options.kv,
      .load_s = load_us / 1e6,
      .weight_bytes = stored_weight_bytes(engine->program().graph()),
      .kv_bytes = engine->committed_kv_bytes(),
      .arena_bytes = engine->budget().footprint.arena_bytes,
      // The probes' buffers were there before the load and still are, so they are part of any peak since.
      .peak_resident_bytes = bench.instruments().peak_resident_bytes() - bench.limits().resident_bytes()};
  return report;
}

}  // namespace assay
