#pragma once

#include "api/generator.hpp"
#include "base/interrupt.hpp"

namespace assay::cli {

struct ShownReply {
  Reply reply;
  bool interrupted = false;
};

// Prints the answer as it comes, as ids if there is no text. The thinking and the speed go to standard error.
// With `interrupts`, Ctrl-C ends it early. A reply that fails is an Error.
ShownReply stream_reply(Generator& generator, const Prompt& prompt, const ReplySettings& settings,
                        InterruptCatcher* interrupts = nullptr);

}  // namespace assay::cli
