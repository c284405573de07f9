#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "measure/instruments.hpp"
#include "measure/model_cases.hpp"

namespace assay {

struct ModelSample {
  double us = 0;
  int64_t tokens = 0;
  std::vector<Workload> steps;
};

// Brackets each timed step.
class StepWatcher {
 public:
  virtual ~StepWatcher() = default;
  // Returns the observer of the step's launches, or null for none.
  virtual Observer* begin_step() = 0;
  virtual void end_step() = 0;
};

// Runs the cases on an engine as any client would: greedy requests, step by step. Each sequence of a batch
// reads its own stream of seeded tokens, so no two share a page, and a deeper case extends a shallower one.
class ModelDriver {
 public:
  ModelDriver(Engine& engine, Instruments instruments);

  // Throws unless the last token of a short prompt gets the same best logits, bit for bit, in a prefill and
  // in a step of its own. Call it first, while nothing is cached.
  void check_outputs();

  // Leaves the case's depth in the prefix cache, where `run` expects it.
  void fill(const ModelCase& work);
  ModelSample run(const ModelCase& work, StepWatcher* watcher = nullptr);

  Cost cost(std::span<const Workload> steps) const;
  // The weights and KV entries that the case's last step reads.
  int64_t working_set_bytes(const ModelCase& work) const;

 private:
  struct Batch {
    std::vector<RequestId> requests;
    int64_t sampled_tokens = 0;
  };

  ModelSample prefill(const ModelCase& work, StepWatcher* watcher);
  ModelSample decode(const ModelCase& work, StepWatcher* watcher);

  // Runs the case's sequences until each has sampled a token past the depth.
  Batch start(const ModelCase& work);
  void cancel(const Batch& batch);
  std::vector<TokenId> stream(int sequence, int length) const;
  std::vector<TokenId> fresh_prompt(const ModelCase& work);
  void step(FunctionRef<void(const Update&)> on_update, StepWatcher* watcher = nullptr);
  std::vector<TokenLogit> best_logits_after(std::vector<TokenId> prompt);

  Engine* engine_;
  Instruments instruments_;
  int vocabulary_size_;
  std::map<int, int> prompts_made_;  // By depth.
};

}  // namespace assay
