#include "engine/engine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engine/batch_runner.hpp"
#include "engine/non_finite.hpp"
#include "engine/sampler.hpp"
#include "engine/scheduler.hpp"

namespace assay {
namespace {

std::vector<PagePool> make_pools(const DecoderPorts& ports, const Capacity& capacity, int page_tokens) {
  std::vector<PagePool> pools;
  pools.reserve(ports.kv_groups.size());
  for (size_t group = 0; group < ports.kv_groups.size(); ++group) {
    pools.emplace_back(PageRule{page_tokens, ports.kv_groups[group].window}, capacity.pages[group]);
  }
  return pools;
}

}  // namespace

class Engine::State {
 public:
  State(Backend& backend, const ModelFiles& model, const EngineOptions& options)
      : budget_(plan_budget(backend, model, options)),
        runner_(backend, build_decoder(model, options.for_decoder(budget_.context, backend.page_tokens())),
                budget_.capacity),
        cache_(make_pools(runner_.ports(), budget_.capacity, backend.page_tokens()), budget_.cached_pages,
               [this](int group, PageId from, PageId to) { runner_.program().copy_page(group, from, to); }),
        scheduler_(cache_, budget_.capacity.extents),
        row_(budget_.model.vocabulary_size),
        sampler_(budget_.model.vocabulary_size) {
    logprobs_.reserve(budget_.capacity.extents.outputs);
  }

  void step(FunctionRef<void(const Update&)> on_update, Observer* observer) {
    if (const std::span<const Slice> slices = scheduler_.plan(); !slices.empty()) {
      std::span<const float> logits = runner_.run(slices, observer);
      for (const Slice& slice : slices) {
        const size_t size = static_cast<size_t>(slice.outputs) * budget_.model.vocabulary_size;
        // A callback may have cancelled it.
        if (Sequence* sequence = scheduler_.find(slice.request)) {
          absorb(*sequence, static_cast<int>(slice.tokens.size()), logits.first(size), on_update);
        }
        logits = logits.subspan(size);
      }
    }
    // Last, because a replay overwrites the logits.
    while (!failures_.empty()) {
      auto failure = failures_.extract(failures_.begin());
      const std::string error = diagnose(failure.mapped());
      on_update({.request = failure.key(), .finish = FinishReason::error, .error = error});
    }
  }

 private:
  friend class Engine;

  // Takes in a step's rows of logits for one sequence. Its state is settled before the callback runs.
  void absorb(Sequence& sequence, int computed_tokens, std::span<const float> logits,
              FunctionRef<void(const Update&)> on_update) {
    Update update = {.request = sequence.id, .cached_prompt_tokens = *sequence.cached_prompt_tokens};
    logprobs_.clear();
    const size_t row_size = budget_.model.vocabulary_size;
    for (; !logits.empty(); logits = logits.subspan(row_size), ++sequence.next_target) {
      if (!row_.scan(logits.first(row_size))) {
        failures_[sequence.id].assign(sequence.tokens.begin(),
                                      sequence.tokens.begin() + sequence.next_target);
        scheduler_.discard(sequence.id);
        return;
      }
      if (sequence.next_target < sequence.prompt_size) {
        logprobs_.push_back(row_.log_probability(sequence.tokens[sequence.next_target]));
      } else {
        update.token = sampler_.pick(row_, sequence.sampling, sequence.tokens, sequence.suppressed_tokens);
        update.top_logits = row_.top(sequence.top_logits);
        sequence.tokens.push_back(*update.token);
      }
    }
    update.prompt_logprobs = logprobs_;
    scheduler_.advance(sequence, computed_tokens);

    if (update.token && std::ranges::count(sequence.stop_tokens, *update.token) > 0) {
      update.finish = FinishReason::stop;
    } else if (sequence.is_complete()) {
      update.finish = FinishReason::length;
    }
    if (update.finish) scheduler_.finish(sequence.id);
    if (update.token || update.finish || !logprobs_.empty()) on_update(update);
  }

  // Replays, alone and from the start, tokens whose last logits were not finite.
  std::string diagnose(std::span<const TokenId> tokens) {
    const auto size = static_cast<int>(tokens.size());
    NonFiniteFinder finder;
    SequenceKv kv = cache_.open({}, size);
    while (kv.length() < size && !finder.found()) {
      const int count = std::min(size - kv.length(), static_cast<int>(budget_.capacity.extents.tokens));
      scheduler_.reserve_urgently(kv, count);
      const Slice slice = {.kv = &kv,
                           .tokens = tokens.subspan(kv.length(), count),
                           .first_output = count - 1,
                           .outputs = kv.length() + count == size ? 1 : 0};
      runner_.run({&slice, 1}, &finder);
      kv.advance(count);
    }
    return fmt::format("the logits at position {} are not finite. {}", size - 1, finder.report());
  }

  Budget budget_;
  BatchRunner runner_;
  KvCache cache_;
  Scheduler scheduler_;
  LogitRow row_;
  Sampler sampler_;
  std::vector<float> logprobs_;
  std::map<RequestId, std::vector<TokenId>> failures_;  // Not yet reported, with the tokens to replay.
  RequestId last_request_ = 0;
};

Engine::Engine(Backend& backend, const ModelFiles& model, const EngineOptions& options)
    : state_(std::make_unique<State>(backend, model, options)) {}

Engine::~Engine() = default;

const Budget& Engine::budget() const { return state_->budget_; }

const Program& Engine::program() const { return state_->runner_.program(); }

RequestId Engine::submit(Request request) {
  const RequestId id = state_->last_request_ + 1;
  state_->scheduler_.add(Sequence(id, std::move(request), budget().model.vocabulary_size, budget().context));
  return state_->last_request_ = id;
}

void Engine::cancel(RequestId request) {
  state_->scheduler_.finish(request);
  state_->failures_.erase(request);
}

bool Engine::idle() const { return state_->scheduler_.idle() && state_->failures_.empty(); }

void Engine::step(FunctionRef<void(const Update&)> on_update, Observer* observer) {
  state_->step(on_update, observer);
}

int64_t Engine::committed_kv_bytes() const {
  int64_t bytes = 0;
  const std::span<const PagePool> pools = state_->cache_.pools();
  for (size_t group = 0; group < pools.size(); ++group) {
    bytes += pools[group].committed() * budget().footprint.page_bytes[group];
  }
  return bytes;
}

int64_t Engine::preemptions() const { return state_->scheduler_.preemptions(); }

}  // namespace assay
