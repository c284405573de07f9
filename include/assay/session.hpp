#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "assay/device.hpp"
#include "assay/graph.hpp"

namespace assay::compute {

struct SessionOptions {
  int64_t max_tokens = 0;  // The most that kTokens will stand for. A graph that uses kTokens needs it.
  bool fuse = true;        // Without it, each op is a launch of its own.
};

// Seeded values in center +- radius. A quantized parameter gets random codes and scales, and a center of 0.
struct Random {
  uint64_t seed = 0;
  float radius = 1;
  float center = 0;
};

// What a run does. The counts are the least that its launches need: each reads its inputs once, as they are
// stored, and writes its results once.
struct Plan {
  std::vector<std::string> kernels;  // One for each launch, in order.
  int64_t bytes = 0;
  int64_t flops = 0;
};

// What a session holds on its device.
struct Memory {
  int64_t parameter_bytes = 0;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  int64_t work_bytes = 0;  // Intermediate results and the kernels' scratch space.
};

// A graph compiled for a device. Parameters and inputs keep their values until they are set again.
class Session {
 public:
  // Compiles what the outputs depend on. The graph may then grow or be destroyed.
  Session(const Device& device, const Graph& graph, const std::vector<Value>& outputs,
          const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // Copies all of its elements, rounded to its format.
  void set_parameter(Value parameter, std::span<const float> elements);
  // Makes the values piece by piece, straight into the device's memory. Every device gets the same ones.
  void randomize_parameter(Value parameter, const Random& random);
  // Copies all of its elements. Their number says what kTokens stands for.
  void set_input(Value input, std::span<const float> elements);
  void set_input(Value input, std::span<const int32_t> elements);

  // Returns when the device is done. An input or a parameter that is needed and not set is an error, and so
  // are inputs that disagree about kTokens.
  void run();
  // An output of the last run, valid until the next.
  std::span<const float> floats(Value output) const;
  std::span<const int32_t> integers(Value output) const;

  // For a run of so many tokens: by default, max_tokens.
  Plan plan(std::optional<int64_t> tokens = std::nullopt) const;
  Memory memory() const;
  // One line for each launch, for people to read. Values are numbered as in Graph::describe.
  std::string describe() const;

 private:
  friend struct Access;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace assay::compute
