#pragma once

#include <csignal>

namespace assay {

// While one exists, Ctrl-C does not end the process: it is noted, and a read that is waiting fails with
// EINTR.
class InterruptCatcher {
 public:
  InterruptCatcher();
  ~InterruptCatcher();
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;

  // Whether Ctrl-C was pressed since the last call.
  bool take();

 private:
  struct sigaction previous_{};
};

}  // namespace assay
