#pragma once

#include <memory>

#include "base/function_ref.hpp"
#include "engine/budget.hpp"
#include "engine/request.hpp"

namespace assay {

// A loaded decoder that runs requests together. What else is running or cached never changes a bit of a
// request's result. One thread uses it at a time.
class Engine {
 public:
  Engine(Backend& backend, const ModelFiles& model, const EngineOptions& options);
  ~Engine();

  const Budget& budget() const;
  const Program& program() const;

  // Throws if the request can never run: an empty prompt, a token out of range, a prompt past the context.
  RequestId submit(Request request);
  // Ends a request with no further update; its prefix stays cached. The callback of step may call it.
  void cancel(RequestId request);
  bool idle() const;

  // Runs one batch: the next token of each decoding request, and as much prefill as fits. The callback may
  // submit and cancel, but not step. If it throws, the requests that it had not reached lose nothing.
  void step(FunctionRef<void(const Update&)> on_update, Observer* observer = nullptr);

  // The pages that hold, or once held, a token.
  int64_t committed_kv_bytes() const;
  // How often a request has given up its pages to an older one.
  int64_t preemptions() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace assay
