#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/request.hpp"
#include "formats/config_file.hpp"

namespace assay {

// The settings that a user gave.
struct SamplingOverrides {
  std::optional<double> temperature;
  std::optional<int> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  std::optional<uint64_t> seed;
};

void validate(const SamplingOverrides& overrides);

// How a model asks to be run. What it leaves out has the value that `transformers` gives it.
struct GenerationDefaults {
  bool samples = false;  // If not, the best token is picked until a user asks for sampling.
  SamplingSettings sampling = {.temperature = 1, .top_k = 50};
  std::vector<TokenId> stop_tokens;
  std::vector<std::string> notices;  // One for each way of decoding that is asked for and not implemented.
  std::string file;
};

// Reads generation_config.json or, for a model that has none, the same keys of config.json.
GenerationDefaults read_generation_defaults(const ConfigFile& config,
                                            const std::optional<ConfigFile>& generation_config);

// The defaults with the overrides applied, and checked. Giving a temperature or a filter turns sampling on.
// Without a seed, a random one is picked.
SamplingSettings resolve_sampling(const GenerationDefaults& defaults, const SamplingOverrides& overrides);

}  // namespace assay
