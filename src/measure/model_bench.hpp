#pragma once

#include <memory>

#include "measure/bench.hpp"
#include "measure/model_driver.hpp"

namespace assay {

// A model on a bench: what the model suite and the profiler share.
class ModelBench {
 public:
  // The user's options, with what the driver needs for batches up to `most_batch`.
  static EngineOptions options_for(EngineOptions options, int most_batch);

  // Loads the model and checks its outputs.
  ModelBench(Bench& bench, const ModelFiles& model, const EngineOptions& options);

  const Program& program() const { return engine_->program(); }
  // Fills the case's depth, warms up, and calls `take_sample` for each timed run.
  Row measure(const ModelCase& work, FunctionRef<ModelSample(ModelDriver&)> take_sample);
  // With the memory that has been used so far.
  ModelUse use() const;

 private:
  Bench* bench_;
  ModelUse use_;
  std::unique_ptr<Engine> engine_;
  ModelDriver driver_;
};

}  // namespace assay
