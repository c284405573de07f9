#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/model.hpp"
#include "api/reply.hpp"
#include "engine/reply_text.hpp"

namespace assay {

struct ReplyEvent {
  RequestId request = 0;
  std::optional<TokenId> token;
  ReplyChunk chunk;            // Valid UTF-8, perhaps empty.
  std::optional<Reply> reply;  // Set on the request's last event.
};

// Runs prompts on a model, with its generation defaults, and turns the tokens into text.
class Generator {
 public:
  // Needs no weights. Where the model has no usable tokenizer, replies have tokens and no text.
  explicit Generator(Model& model, DefaultsScope scope = DefaultsScope::everything);

  bool writes_text() const { return tokenizer_ != nullptr; }

  // Both throw what `submit` would, but need no weights.
  void check(const ReplySettings& settings) const;
  void check(const Prompt& prompt, const ReplySettings& settings) const;
  // The model must be loaded.
  RequestId submit(const Prompt& prompt, const ReplySettings& settings);
  // Ends a request that is still running, and gives its last event.
  ReplyEvent cancel(RequestId request);
  int running() const { return static_cast<int>(running_.size()); }

  // Runs one step of the engine.
  std::vector<ReplyEvent> step();

 private:
  using Clock = std::chrono::steady_clock;

  struct Running {
    Reply reply;
    std::optional<ReplyText> text;
    Clock::time_point start;
  };

  std::vector<TokenId> stop_tokens(const Prompt& prompt);
  Request make_request(const Prompt& prompt, const ReplySettings& settings);
  ReplyText make_text(const Prompt& prompt, const ReplySettings& settings) const;
  ReplyEvent apply(const Update& update);
  void finish(ReplyEvent& event, FinishReason reason);

  Model& model_;
  GenerationDefaults defaults_;
  const Tokenizer* tokenizer_ = nullptr;
  std::optional<TokenId> turn_end_;
  std::map<RequestId, Running> running_;
};

}  // namespace assay
