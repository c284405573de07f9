#include "engine/generation_defaults.hpp"

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "base/error.hpp"

namespace assay {
namespace {

std::vector<TokenId> read_stop_tokens(const ConfigFile& file) {
  std::vector<TokenId> tokens;
  for (const int64_t id : file.integers("eos_token_id")) {
    if (id >= 0 && std::in_range<TokenId>(id)) tokens.push_back(static_cast<TokenId>(id));
  }
  return tokens;
}

std::vector<std::string> find_unused_keys(const ConfigFile& file) {
  constexpr std::pair<const char*, double> kNeutralValues[] = {
      {"num_beams", 1},  {"typical_p", 1},      {"epsilon_cutoff", 0}, {"eta_cutoff", 0},
      {"min_length", 0}, {"min_new_tokens", 0}, {"penalty_alpha", 0},  {"no_repeat_ngram_size", 0}};
  std::vector<std::string> keys;
  for (const auto& [key, neutral] : kNeutralValues) {
    if (file.number(key, neutral) != neutral) keys.emplace_back(key);
  }
  for (const char* key : {"suppress_tokens", "begin_suppress_tokens", "bad_words_ids", "sequence_bias",
                          "forced_bos_token_id", "forced_eos_token_id", "stop_strings"}) {
    if (file.has(key)) keys.emplace_back(key);
  }
  return keys;
}

SamplingSettings overridden(SamplingSettings settings, const SamplingOverrides& overrides) {
  settings.temperature = overrides.temperature.value_or(settings.temperature);
  settings.top_k = overrides.top_k.value_or(settings.top_k);
  settings.top_p = overrides.top_p.value_or(settings.top_p);
  settings.min_p = overrides.min_p.value_or(settings.min_p);
  settings.repetition_penalty = overrides.repetition_penalty.value_or(settings.repetition_penalty);
  return settings;
}

}  // namespace

void validate(const SamplingOverrides& overrides) { validate(overridden({}, overrides)); }

GenerationDefaults read_generation_defaults(const ConfigFile& config,
                                            const std::optional<ConfigFile>& generation_config) {
  const ConfigFile& file = generation_config ? *generation_config : config;
  GenerationDefaults defaults;
  defaults.file = file.path();
  defaults.samples = file.boolean("do_sample", false);

  SamplingSettings& sampling = defaults.sampling;
  sampling.temperature = file.number("temperature", sampling.temperature);
  // Some files turn the filter off with -1.
  sampling.top_k = static_cast<int>(
      std::clamp<int64_t>(file.integer("top_k", sampling.top_k), 0, std::numeric_limits<int>::max()));
  sampling.top_p = file.number("top_p", sampling.top_p);
  sampling.min_p = file.number("min_p", sampling.min_p);
  sampling.repetition_penalty = file.number("repetition_penalty", sampling.repetition_penalty);
  // A zero is another way to say that the model does not sample; it must not undo a filter that a user gives.
  if (sampling.temperature == 0) {
    defaults.samples = false;
    sampling.temperature = 1;
  }

  defaults.stop_tokens = read_stop_tokens(file.has("eos_token_id") ? file : config);
  for (const std::string& key : find_unused_keys(file)) {
    defaults.notices.push_back(fmt::format("{}: {} is not implemented, and has no effect", file.path(), key));
  }
  return defaults;
}

SamplingSettings resolve_sampling(const GenerationDefaults& defaults, const SamplingOverrides& overrides) {
  validate(overrides);
  SamplingSettings settings = overridden(defaults.sampling, overrides);
  const bool asked = overrides.temperature || overrides.top_k || overrides.top_p || overrides.min_p;
  if (!(defaults.samples || asked) || settings.temperature == 0) {
    settings = {.repetition_penalty = settings.repetition_penalty};
  }
  // 32 bits are short to type, and survive a JSON reader that knows only doubles.
  settings.seed = overrides.seed ? *overrides.seed : std::random_device()();
  try {
    validate(settings);
  } catch (const Error& error) {
    fail("{}: {}", defaults.file, error.what());
  }
  return settings;
}

}  // namespace assay
