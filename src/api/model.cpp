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
  if (context_ > info_.max_context) {
    fail("--context: found {}, but the model's limit is {} tokens.", context_, info_.max_context);
  }
}

std::vector<TokenId> Model::encode(std::string_view plain_text) {
  if (!options_.random_weights || text_.has_tokenizer()) return text_.tokenizer().encode(plain_text);
  std::vector<TokenId> tokens;
  tokens.reserve(plain_text.size());
  for (const unsigned char byte : plain_text) tokens.push_back(byte % info_.vocabulary_size);
  return tokens;
}

void Model::require_in_vocabulary(std::span<const TokenId> tokens) const {
  for (const TokenId token : tokens) {
    if (token < 0 || token >= info_.vocabulary_size) {
      fail("token id {} is out of range: the model's vocabulary has {} tokens, with ids from 0 to {}.", token,
           info_.vocabulary_size, info_.vocabulary_size - 1);
    }
  }
}

void Model::require_runnable(std::span<const TokenId> prompt) const {
  if (prompt.empty()) fail("the prompt is empty. Give at least one token.");
  require_in_vocabulary(prompt);
  if (std::ssize(prompt) > context_) {
    fail("the prompt has {} tokens, but the context holds {}. Shorten it{}.", prompt.size(), context_,
         std::ssize(prompt) <= info_.max_context ? ", or raise --context" : "");
  }
}

void Model::load(const Usage& usage) {
  if (engine_) return;
  EngineOptions options = compute_.engine;
  options.max_sequences = usage.max_sequences;
  options.scores_prompts = usage.scores_prompts;
  options.prefix_cache = !usage.scores_prompts;
  // The config's shapes are enough to refuse a download that could not be run.
  if (!options_.random_weights && !source_->is_present(ModelPart::weights)) {
    plan_budget(*compute_.backend, {.config = config_}, options);
  }
  const ModelFiles files = fetch_model_files(*source_, options_.random_weights);

  const auto start = std::chrono::steady_clock::now();
  engine_ = std::make_unique<Engine>(*compute_.backend, files, options);
  load_seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  const Budget& budget = engine_->budget();
  context_ = budget.context;
  if (context_ == info_.max_context) return;
  std::string reason;
  if (!options_.context) {
    reason = context_ < info_.default_context
                 ? fmt::format(": no more fits in {} of memory", format_bytes(budget.memory_bytes))
                 : "; --context raises it";
  }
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
