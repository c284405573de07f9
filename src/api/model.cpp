#include "api/model.hpp"

#include <chrono>
#include <utility>

#include "api/model_files.hpp"
#include "api/version.hpp"
#include "base/byte_size.hpp"
#include "base/error.hpp"
#include "base/json.hpp"

namespace assay {

Model::Model(std::string name, const ComputeOptions& options, DownloadEvents events,
             std::optional<std::filesystem::path> template_file)
    : name_(std::move(name)),
      options_(options),
      events_(std::move(events)),
      compute_(open_compute(options)),
      source_(ModelSource::open(name_, events_)),
      config_(fetch_config(*source_)),
      info_(describe_decoder(config_)),
      text_(*source_, std::move(template_file)),
      context_(options.context.value_or(info_.default_context)) {
  validate(compute_.engine, info_);
}

std::vector<TokenId> Model::encode(std::string_view plain_text) {
  if (!options_.random_weights || text_.has_tokenizer()) return text_.tokenizer().encode(plain_text);
  std::vector<TokenId> tokens;
  tokens.reserve(plain_text.size());
  for (const unsigned char byte : plain_text) tokens.push_back(byte % info_.vocabulary_size);
  return tokens;
}

void Model::require_runnable(std::span<const TokenId> prompt) const {
  const char* remedy = std::ssize(prompt) > info_.max_context ? "Shorten it."
                       : is_short_of_memory()                 ? "Shorten it, or allow more memory."
                                                              : "Shorten it, or raise --context.";
  validate_prompt(prompt, info_.vocabulary_size, context_, remedy);
}

bool Model::is_short_of_memory() const { return !options_.context && context_ < info_.default_context; }

void Model::load(const Usage& usage) {
  if (engine_) return;
  EngineOptions options = compute_.engine;
  options.max_sequences = usage.max_sequences;
  options.scores_prompts = usage.scores_prompts;
  options.prefix_cache = !usage.scores_prompts;
  // The config's shapes are enough to refuse a download that could not be run.
  if (!options_.random_weights && !source_->is_present(ModelPart::weights)) {
    plan_budget(*compute_.backend, {.config = config_, .checkpoint = preview_checkpoint(*source_)}, options);
  }
  const ModelFiles files = fetch_model_files(*source_, options_.random_weights);

  const auto start = std::chrono::steady_clock::now();
  engine_ = std::make_unique<Engine>(*compute_.backend, files, options);
  load_seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  compute_.policy.activations = settled(options.activations, engine_->program().graph());
  const Budget& budget = engine_->budget();
  context_ = budget.context;
  if (options_.context || context_ == info_.max_context) return;
  const std::string reason =
      is_short_of_memory() ? fmt::format(": no more fits in {} of memory", format_bytes(budget.memory_bytes))
                           : "; --context raises it";
  notify(fmt::format("the context is {} tokens, of the model's {}{}", context_, info_.max_context, reason));
}

Engine& Model::engine() {
  if (!engine_) fail("{}: the model is not loaded", name_);
  return *engine_;
}

Json Model::provenance() const {
  const DeviceInfo device = compute_.backend->info();
  const std::optional<std::string> commit = source_->commit();
  return {{"version", version()},
          {"numerics_version", kNumericsVersion},
          {"model", name_},
          {"commit", commit ? Json(*commit) : Json()},
          {"random_weights", options_.random_weights},
          {"device", device.device},
          {"isa", device.isa.empty() ? Json() : Json(device.isa)},
          {"experimental", options_.experimental},
          {"policy", to_json(compute_.policy)},
          {"context", context_}};
}

void Model::notify(std::string_view message) const {
  if (events_.notice) events_.notice(message);
}

}  // namespace assay
