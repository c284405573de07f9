#include "base/interrupt.hpp"

#include <atomic>

#include "base/error.hpp"

namespace assay {
namespace {

std::atomic<bool> interrupted = false;
static_assert(std::atomic<bool>::is_always_lock_free, "a signal handler may not take a lock");

void note_interrupt(int /*signal*/) { interrupted = true; }

}  // namespace

InterruptCatcher::InterruptCatcher() {
  interrupted = false;
  struct sigaction action{};
  action.sa_handler = note_interrupt;
  if (::sigaction(SIGINT, &action, &previous_) != 0) fail_with_errno("cannot catch Ctrl-C");
}

InterruptCatcher::~InterruptCatcher() { ::sigaction(SIGINT, &previous_, nullptr); }

bool InterruptCatcher::take() { return interrupted.exchange(false); }

}  // namespace assay
