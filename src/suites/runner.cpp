#include "suites/runner.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "suites/check.hpp"

namespace assay::suites {
namespace {

std::string distinct_kernels(const compute::Plan& plan) {
  std::string text;
  for (auto kernel = plan.kernels.begin(); kernel != plan.kernels.end(); ++kernel) {
    if (std::find(plan.kernels.begin(), kernel, *kernel) == kernel)
      text += (text.empty() ? "" : " + ") + *kernel;
  }
  return text;
}

// A case, compiled for the device.
class Trial {
 public:
  Trial(const Case& row, const Device& device)
      : name_(row.name), problem_(build_problem(row)), session_(problem_.compile(device, problem_.tokens)) {}

  Mismatch check() { return check_against_reference(problem_, session_); }

  Job job() {
    return {.name = name_,
            .working_set_bytes = session_.plan().bytes,
            .activations = problem_.arithmetic,
            .call =
                [this] {
                  for (int run = 0; run < problem_.runs; ++run) session_.run();
                },
            .prepare = [this] { problem_.feed_state(session_, turn_++); }};
  }

  void complete(Row& row) const {
    const compute::Plan plan = session_.plan();
    row.kernel = distinct_kernels(plan);
    row.cost = {.bytes = plan.bytes * problem_.runs, .flops = plan.flops * problem_.runs};
    row.work_bytes = session_.memory().work_bytes;
  }

 private:
  std::string name_;
  Problem problem_;
  Session session_;
  size_t turn_ = 0;
};

}  // namespace

Problem build_problem(const Case& row) {
  Problem problem;
  problem.output = row.build(problem);
  return problem;
}

void Runner::require_match(const Cases& cases, const std::vector<std::string>& other_names) const {
  std::vector<std::string> names(cases.size());
  std::ranges::transform(cases, names.begin(), &Case::name);
  names.insert(names.end(), other_names.begin(), other_names.end());
  bench_->require_match(names);
}

Cases Runner::wanted(Cases cases) const {
  std::erase_if(cases, [&](const Case& row) { return !bench_->wants(row.name); });
  return cases;
}

void Runner::time_together(const Cases& cases) {
  std::deque<Trial> trials;  // Jobs point to them.
  std::vector<Job> jobs;
  for (const Case& row : cases) {
    bench_->announce(row.name);
    Trial& trial = trials.emplace_back(row, device_);
    if (Mismatch mismatch = trial.check()) {
      report_.checks.push_back({row.name, device_.name(), std::move(mismatch)});
      trials.pop_back();
    } else {
      jobs.push_back(trial.job());
    }
  }
  std::vector<Row> rows = bench_->measure_in_rounds(jobs, repeats_);
  for (size_t i = 0; i < rows.size(); ++i) trials[i].complete(report_.rows.emplace_back(std::move(rows[i])));
}

void Runner::time_one_by_one(const Cases& cases) {
  for (const Case& row : cases) time_together({row});
}

const Row* Runner::row(std::string_view name) const {
  const auto found = std::ranges::find(report_.rows, name, &Row::name);
  return found == report_.rows.end() ? nullptr : &*found;
}

Report Runner::finish() {
  report_.machine = bench_->machine();
  return std::move(report_);
}

}  // namespace assay::suites
