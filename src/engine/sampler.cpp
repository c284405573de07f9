#include "engine/sampler.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>
#include <tuple>

#include "base/portable_math.hpp"
#include "engine/noise.hpp"

namespace assay {
namespace {

float saturate(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value, -kLargest, kLargest));
}

// The selection that stops just short of a token.
TokenLogit before(TokenLogit token) { return {token.id - 1, token.logit}; }

// A power of two that is at least exp(x), for x <= 0.
double exp_bound(double x) {
  const auto exponent = static_cast<int>(std::max(x * std::numbers::log2e, -1000.0));
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

// Gumbel-max as a race: a token arrives at its noise over its weight, and the first to arrive wins. Bounds on
// both rule out nearly every block and token without an exp or a log.
TokenLogit race(const LogitRow& row, TokenLogit last, double temperature, const Noise& noise) {
  const auto log_weight = [&](float logit) { return (double{logit} - row.best().logit) / temperature; };
  const auto size = static_cast<int>(row.logits().size());
  TokenLogit winner = row.best();
  double time = noise.of(winner.id);
  for (int block = 0; block < std::ssize(row.block_maxima()); ++block) {
    const float maximum = row.block_maxima()[block];
    if (maximum < last.logit || noise.bound_of_block(block) > time * exp_bound(log_weight(maximum))) continue;
    const TokenId first = block * LogitRow::kBlockTokens;
    for (TokenId id = first; id < first + std::min(LogitRow::kBlockTokens, size - first); ++id) {
      const TokenLogit token = {id, row.logits()[id]};
      if (ranks_before(last, token) || noise.bound_of(id) > time * exp_bound(log_weight(token.logit)))
        continue;
      const double arrival = noise.of(id) * portable::exp(-log_weight(token.logit));
      if (std::tie(arrival, id) < std::tie(time, winner.id)) {
        winner = token;
        time = arrival;
      }
    }
  }
  return winner;
}

// Top-p keeps a token if the better ones hold less than p of the mass that top-k left.
class Nucleus {
 public:
  Nucleus(const LogitRow& row, TokenLogit top_k, const SamplingSettings& settings)
      : row_(row), top_k_(top_k), top_p_(settings.top_p), temperature_(settings.temperature) {}

  bool contains(TokenLogit token) {
    if (top_p_ == 1 || token.id == row_.best().id) return true;
    const double better = row_.mass(before(token), temperature_);
    if (total_ == 0) {
      // The tokens that are not much worse usually settle it, and are far fewer than all.
      const TokenLogit near = row_.down_to(saturate(token.logit - kNearLogWeight * temperature_));
      if (ranks_before(near, top_k_) && better < top_p_ * row_.mass(near, temperature_)) return true;
      total_ = row_.mass(top_k_, temperature_);
    }
    return better < top_p_ * total_;
  }

 private:
  static constexpr double kNearLogWeight = 2;

  const LogitRow& row_;
  TokenLogit top_k_;
  double top_p_;
  double temperature_;
  double total_ = 0;  // Computed when it is first needed.
};

TokenId sample(LogitRow& row, const SamplingSettings& settings, const Noise& noise) {
  const bool has_top_k = settings.top_k > 0 && settings.top_k < std::ssize(row.logits());
  const TokenLogit top_k = has_top_k ? row.ranked(settings.top_k) : row.everything();
  const TokenLogit min_p =
      row.down_to(saturate(row.best().logit + settings.temperature * portable::log(settings.min_p)));

  // Finding where the nucleus ends would take a sort. Instead, a winner outside it rules out itself and all
  // worse tokens, and the race is run again with the same noise.
  Nucleus nucleus(row, top_k, settings);
  TokenLogit winner = race(row, std::min(top_k, min_p, ranks_before), settings.temperature, noise);
  while (!nucleus.contains(winner)) winner = race(row, before(winner), settings.temperature, noise);
  return winner.id;
}

}  // namespace

Sampler::Sampler(int vocabulary_size) : penalized_row_(vocabulary_size) {
  penalized_logits_.reserve(vocabulary_size);
}

TokenId Sampler::pick(LogitRow& row, const SamplingSettings& settings, std::span<const TokenId> history,
                      std::span<const TokenId> suppressed) {
  const double penalty = settings.repetition_penalty;
  const std::span<const TokenId> repeated = penalty == 1 ? history.first(0) : history;
  LogitRow& scores =
      repeated.empty() && suppressed.empty() ? row : penalize(row, penalty, repeated, suppressed);
  if (settings.temperature == 0) return scores.best().id;
  return sample(scores, settings, Noise(settings.seed, settings.choice, static_cast<int>(history.size())));
}

LogitRow& Sampler::penalize(const LogitRow& row, double penalty, std::span<const TokenId> history,
                            std::span<const TokenId> suppressed) {
  penalized_logits_.assign(row.logits().begin(), row.logits().end());
  for (const TokenId token : history) {
    const double logit = row.logits()[token];
    penalized_logits_[token] = saturate(logit < 0 ? logit * penalty : logit / penalty);
  }
  for (const TokenId token : suppressed) penalized_logits_[token] = std::numeric_limits<float>::lowest();
  std::ignore = penalized_row_.scan(penalized_logits_);  // Saturation has kept them finite.
  return penalized_row_;
}

}  // namespace assay
