#include "engine/reply_text.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "text/tokenizer/byte_spelling.hpp"

namespace assay {

void validate_stop_strings(std::span<const std::string> stops) {
  constexpr size_t kMaxStops = 256;
  if (stops.size() > kMaxStops) fail("stop: found {} strings, and the limit is {}.", stops.size(), kMaxStops);
  for (const std::string& stop : stops) {
    if (stop.empty()) fail("stop: found an empty string, which would end every reply at once.");
    require_utf8(stop, "stop");
  }
}

StopFilter::Matcher::Matcher(std::string stop) : text(std::move(stop)), borders(text.size() + 1) {
  for (size_t i = 1; i < text.size(); ++i) borders[i + 1] = advanced(borders[i], text[i]);
}

size_t StopFilter::Matcher::advanced(size_t length, char byte) const {
  while (length > 0 && text[length] != byte) length = borders[length];
  return text[length] == byte ? length + 1 : 0;
}

StopFilter::StopFilter(std::span<const std::string> stops) {
  validate_stop_strings(stops);
  for (const std::string& stop : stops) matchers_.emplace_back(stop);
}

// Held text always spells the start of a stop string, so it needs no buffer.
std::string_view StopFilter::held() const {
  const auto longest = std::ranges::max_element(matchers_, {}, &Matcher::matched);
  return longest == matchers_.end() ? "" : std::string_view(longest->text).substr(0, longest->matched);
}

std::string StopFilter::push(std::string_view chunk) {
  if (stopped_) return {};
  const std::string_view earlier = held();
  size_t seen = 0;
  size_t stop_bytes = 0;
  for (; seen < chunk.size() && stop_bytes == 0; ++seen) {
    for (Matcher& matcher : matchers_) {
      matcher.matched = matcher.advanced(matcher.matched, chunk[seen]);
      if (matcher.matched == matcher.text.size()) stop_bytes = std::max(stop_bytes, matcher.matched);
    }
  }
  stopped_ = stop_bytes > 0;

  const size_t released = earlier.size() + seen - (stopped_ ? stop_bytes : held().size());
  std::string text(earlier.substr(0, released));
  text += chunk.substr(0, released - text.size());
  return text;
}

std::string StopFilter::finish() {
  std::string text(stopped_ ? "" : held());
  matchers_.clear();
  return text;
}

// The decoder holds a run of byte tokens until it ends, since one bad byte spoils it all. A stop string must
// not wait for that: a newline is often such a token, and a model may write them without end.
bool ReplyText::ends_a_stop_in_bytes(TokenId token) {
  const std::optional<std::string_view> piece = tokenizer_.piece(token);
  if (!piece || tokenizer_.is_special(token)) return false;
  const std::optional<uint8_t> byte = tokenization::fallback_byte(*piece);
  if (!byte) {
    ahead_.reset();
    return false;
  }
  if (!ahead_) ahead_ = filter_;
  ahead_->push(std::string(1, static_cast<char>(*byte)));
  return ahead_->stopped();
}

ReplyChunk ReplyText::filtered(ReplyChunk chunk) {
  chunk.text = filter_.push(chunk.text);
  return chunk;
}

ReplyChunk ReplyText::pass(std::string decoded) {
  return filtered(splitter_ ? splitter_->push(decoded) : ReplyChunk{.text = std::move(decoded)});
}

ReplyChunk ReplyText::flush_decoder() {
  ahead_.reset();
  return pass(decoder_.finish());
}

ReplyChunk ReplyText::push(TokenId token) {
  ReplyChunk chunk;
  if (splitter_ && splitter_->is_marker(token)) {
    chunk = flush_decoder();
    if (std::optional<ReplyChunk> last = splitter_->cross(token)) return chunk += filtered(std::move(*last));
  }
  chunk += pass(decoder_.push(token));
  if (ends_a_stop_in_bytes(token)) chunk += flush_decoder();
  return chunk;
}

ReplyChunk ReplyText::finish() {
  ReplyChunk chunk = flush_decoder();
  if (splitter_) chunk += filtered(splitter_->finish());
  chunk.text += filter_.finish();
  return chunk;
}

}  // namespace assay
