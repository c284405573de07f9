#include "cli/reply_display.hpp"

#include <string>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "cli/console.hpp"

namespace assay::cli {
namespace {

std::string describe_count(size_t tokens, double tokens_per_second) {
  std::string text = fmt::format("{} token{}", tokens, tokens == 1 ? "" : "s");
  if (tokens_per_second > 0) text += fmt::format(" at {:.1f}/s", tokens_per_second);
  return text;
}

std::string describe_speed(const ShownReply& shown, const ReplySettings& settings) {
  const Reply& reply = shown.reply;
  std::string line =
      "prompt: " + describe_count(reply.prompt_tokens.size(), reply.prefill_tokens_per_second());
  if (reply.cached_prompt_tokens > 0) line += fmt::format(" ({} cached)", reply.cached_prompt_tokens);
  line += "; reply: " + describe_count(reply.tokens.size(), reply.decode_tokens_per_second());
  if (reply.sampling.temperature > 0) line += fmt::format("; seed {}", reply.sampling.seed);
  if (shown.interrupted) line += "; interrupted";
  if (reply.finish == FinishReason::length) {
    line += settings.max_new_tokens == std::ssize(reply.tokens) ? "; cut by -n" : "; the context is full";
  }
  return line;
}

}  // namespace

ShownReply stream_reply(Generator& generator, const Prompt& prompt, const ReplySettings& settings,
                        InterruptCatcher* interrupts) {
  const RequestId request = generator.submit(prompt, settings);
  ShownReply shown;
  const char* separator = "";
  bool is_thinking = false;
  while (generator.running() > 0) {
    shown.interrupted = interrupts != nullptr && interrupts->take();
    for (ReplyEvent& event : shown.interrupted ? std::vector{generator.cancel(request)} : generator.step()) {
      print_thinking(event.chunk.reasoning);
      is_thinking |= !event.chunk.reasoning.empty();
      if ((event.reply || !event.chunk.text.empty()) && std::exchange(is_thinking, false))
        print_thinking("\n");
      print(event.chunk.text);
      if (event.token && !generator.writes_text()) {
        print(fmt::format("{}{}", std::exchange(separator, ","), *event.token));
      }
      if (event.reply) shown.reply = std::move(*event.reply);
    }
  }
  print("\n");
  if (shown.reply.finish == FinishReason::error) throw Error(shown.reply.error);
  print_note(describe_speed(shown, settings));
  return shown;
}

}  // namespace assay::cli
