#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/device.hpp"
#include "backends/cpu/step.hpp"
#include "graph/memory_plan.hpp"

namespace assay::cpu {

// A parameter's place among the weights, as panels or else as f32 values. One that is read both ways has
// both.
struct WeightSlot {
  Value parameter;
  std::optional<PackedWeight> packing;
  int64_t offset = 0;
};

struct InputSlot {
  Value input;
  int64_t offset = 0;
};

// A graph's steps and the place of everything that they use. Making one reads no weights and takes no memory
// for them.
struct Plan {
  Plan(const Graph& graph, const Extents& most, const Device& device);

  std::vector<Launch> launches;
  std::vector<std::unique_ptr<Step>> steps;
  KvPages kv;

  std::vector<WeightSlot> weights;  // In the order of their use.
  int64_t weight_bytes = 0;

  // The arena holds the inputs, each thread's scratch, the shared scratch and the activations.
  std::vector<InputSlot> inputs;
  int64_t thread_scratch_offset = 0;
  int64_t thread_scratch_bytes = 0;
  int64_t shared_scratch_offset = 0;
  int64_t activations_offset = 0;
  MemoryPlans activations;
  int64_t arena_bytes = 0;
};

}  // namespace assay::cpu
