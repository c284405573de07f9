#include "engine/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "engine/noise.hpp"
#include "formats/config_file.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay {
namespace {

using Logits = std::vector<float>;
using FloatLimits = std::numeric_limits<float>;

// In [-spread, spread], on `levels` values so that there are ties.
Logits random_logits(uint64_t seed, int size, float spread, int levels = 1 << 20) {
  Logits logits(size);
  for (int i = 0; i < size; ++i) {
    logits[i] = spread * (2 * static_cast<float>(random_bits(seed, i) % levels) / levels - 1);
  }
  return logits;
}

std::vector<TokenLogit> sorted(const Logits& logits) {
  std::vector<TokenLogit> tokens;
  for (const float logit : logits) tokens.push_back({static_cast<TokenId>(tokens.size()), logit});
  std::ranges::sort(tokens, ranks_before);
  return tokens;
}

struct Scanned {
  explicit Scanned(Logits values)
      : logits(std::move(values)),
        row(static_cast<int>(logits.size())),
        sampler(static_cast<int>(logits.size())) {
    EXPECT_TRUE(row.scan(logits));
  }
  TokenId pick(const SamplingSettings& settings, const std::vector<TokenId>& history = {}) {
    return sampler.pick(row, settings, history);
  }

  Logits logits;
  LogitRow row;
  Sampler sampler;
};

// The definition, with a sort and libm.
TokenId plain_gumbel_max(const Logits& logits, const SamplingSettings& settings) {
  std::vector<TokenLogit> tokens = sorted(logits);
  if (settings.top_k > 0) tokens.resize(std::min<size_t>(settings.top_k, tokens.size()));
  const auto scaled = [&](TokenLogit t) {
    return (double{t.logit} - tokens[0].logit) / settings.temperature;
  };
  double total = 0;
  for (const TokenLogit token : tokens) total += std::exp(scaled(token));

  const Noise noise(settings.seed, settings.choice, 0);
  std::pair<double, TokenId> winner = {-HUGE_VAL, 0};
  double better = 0;
  for (const TokenLogit token : tokens) {
    if (better >= settings.top_p * total || std::exp(scaled(token)) < settings.min_p) break;
    better += std::exp(scaled(token));
    winner = std::max(winner, {scaled(token) - std::log(noise.of(token.id)), token.id});
  }
  return winner.second;
}

TEST(LogitRow, FindsANonFiniteValueAnywhere) {
  LogitRow row(150);
  for (const float bad : {FloatLimits::quiet_NaN(), FloatLimits::infinity(), -FloatLimits::infinity()}) {
    for (int at = 0; at < 150; ++at) {
      Logits logits = random_logits(at, 150, FloatLimits::max());
      ASSERT_TRUE(row.scan(logits));
      logits[at] = bad;
      ASSERT_FALSE(row.scan(logits)) << bad << " at " << at;
    }
  }
}

TEST(LogitRow, RanksByLogitAndThenByLowerId) {
  for (const int size : {1, 63, 64, 65, 1000}) {
    for (const int levels : {1, 7, 1 << 20}) {
      Scanned scanned(random_logits(size, size, 5, levels));
      const std::vector<TokenLogit> expected = sorted(scanned.logits);
      EXPECT_EQ(scanned.row.best(), expected[0]);
      for (const int k : {0, 1, 5, 16, 17, size}) {
        if (k > size) continue;
        EXPECT_TRUE(std::ranges::equal(scanned.row.top(k), std::span(expected).first(k))) << size << " " << k;
      }
    }
  }
}

TEST(LogitRow, LogProbabilitiesMatchF64) {
  for (const float spread : {0.0F, 1.0F, 20.0F, 1e5F}) {
    Scanned scanned(random_logits(1, 50257, spread));
    const double best = scanned.row.best().logit;
    double total = 0;
    for (const float logit : scanned.logits) total += std::exp(logit - best);
    for (const TokenId token : {0, 50256, scanned.row.best().id}) {
      const double expected = scanned.logits[token] - best - std::log(total);
      EXPECT_NEAR(scanned.row.log_probability(token), expected, 1e-6 + std::abs(expected) * 0x1p-24);
    }
  }
}

TEST(Sampler, ItsShortcutsPickWhatPlainGumbelMaxPicks) {
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    uint64_t draws = 0;
    const auto one_of = [&]<typename T>(std::initializer_list<T> values) {
      return values.begin()[random_bits(~seed, draws++) % values.size()];
    };
    const int size = one_of({3, 64, 200, 1000});
    const float spread = one_of({0.5F, 4.0F, 30.0F});
    Scanned scanned(random_logits(seed, size, spread, one_of({1, 9, 1 << 20})));
    const SamplingSettings settings = {.temperature = one_of({0.1, 0.7, 1.0, 5.0}),
                                       .top_k = one_of({0, 0, 2, 40, 500}),
                                       .top_p = one_of({1.0, 0.9371, 0.5137, 0.0213}),
                                       .min_p = one_of({0.0, 0.0, 0.05, 0.6}),
                                       .seed = seed};
    ASSERT_EQ(scanned.pick(settings), plain_gumbel_max(scanned.logits, settings)) << "seed " << seed;
  }
}

TEST(Sampler, DrawsFromTheDistributionsOfTransformers) {
  constexpr int kDraws = 30000;
  const ConfigFile file = ConfigFile::read(test::fixture("sampling/distributions.json"));
  const std::vector<double> logits = file.numbers("logits");
  const std::vector<int64_t> ids = file.integers("history");
  const std::vector<TokenId> history(ids.begin(), ids.end());
  Scanned scanned(Logits(logits.begin(), logits.end()));
  const ConfigFile cases = file.section("cases");
  ASSERT_EQ(cases.keys().size(), 8);
  for (const std::string& name : cases.keys()) {
    SCOPED_TRACE(name);
    const ConfigFile fields = cases.section(name);
    SamplingSettings settings = {.temperature = fields.number("temperature"),
                                 .top_k = static_cast<int>(fields.integer("top_k", 0)),
                                 .top_p = fields.number("top_p", 1),
                                 .min_p = fields.number("min_p", 0),
                                 .repetition_penalty = fields.number("repetition_penalty", 1)};
    std::vector<int> counts(logits.size());
    for (; settings.seed < kDraws; ++settings.seed) ++counts[scanned.pick(settings, history)];

    const std::vector<double> probabilities = fields.numbers("probabilities");
    double chi_squared = 0;
    int cells = 0;
    for (size_t token = 0; token < counts.size(); ++token) {
      const double expected = probabilities[token] * kDraws;
      EXPECT_FALSE(expected == 0 && counts[token] > 0) << "token " << token << " should be filtered out";
      if (expected < 10) continue;
      chi_squared += std::pow(counts[token] - expected, 2) / expected;
      ++cells;
    }
    EXPECT_GE(cells, 5);
    EXPECT_LT(chi_squared, cells + 4 * std::sqrt(2 * cells));
  }
}

TEST(Sampler, SeedChoiceAndPositionEachChangeTheNoise) {
  Scanned flat(Logits(100000));
  std::set<TokenId> picks;
  for (const uint64_t seed : {0, 1, 2}) {
    for (const int choice : {0, 1, 2}) {
      for (const size_t position : {0, 1, 2}) {
        picks.insert(
            flat.pick({.temperature = 1, .seed = seed, .choice = choice}, std::vector<TokenId>(position)));
      }
    }
  }
  EXPECT_EQ(picks.size(), 27);
}

TEST(Sampler, FiltersNeverEmptyTheSet) {
  Scanned flat(Logits(300, 1.5F));
  Scanned uneven(random_logits(1, 300, 1));
  for (uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(flat.pick({.temperature = 1, .top_k = 1, .top_p = 0.8, .seed = seed}), flat.pick({}));
    EXPECT_EQ(flat.pick({.temperature = 1, .top_p = 0, .seed = seed}), 0);
    EXPECT_EQ(uneven.pick({.temperature = 1, .min_p = 1, .seed = seed}), uneven.pick({}));
  }
}

TEST(Sampler, ThePenaltyCountsATokenOnceAndAppliesToGreedyPicks) {
  EXPECT_EQ(Scanned({4, 3}).pick({.repetition_penalty = 1.2}, {0, 0, 0}), 0);
  EXPECT_EQ(Scanned({4, 3}).pick({.repetition_penalty = 1.5}, {0}), 1);
  EXPECT_EQ(Scanned({-3, -4}).pick({.repetition_penalty = 1.5}, {0}), 1);
}

TEST(Sampler, ExtremeSettingsAndLogitsStillGiveAToken) {
  Scanned scanned({FloatLimits::lowest(), 2, FloatLimits::max(), 0, FloatLimits::lowest()});
  for (uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(scanned.pick({.temperature = 5e-324, .top_p = 0.5, .seed = seed}), 2);
    EXPECT_EQ(scanned.pick({.temperature = 1, .repetition_penalty = 1e-300, .seed = seed}, {2, 3}), 2);
    EXPECT_THAT(scanned.pick({.temperature = 1e308, .top_p = 0.9, .min_p = 0.1, .seed = seed}),
                testing::AnyOf(0, 1, 2, 3, 4));
  }
  EXPECT_TRUE(std::isfinite(scanned.row.log_probability(0)));
}

TEST(SamplingSettings, AreRefusedByName) {
  const auto refused = [](const SamplingSettings& settings, std::string_view words) {
    return test::refuses([&] { validate(settings); }, {words});
  };
  EXPECT_TRUE(refused({.temperature = -1}, "temperature is -1"));
  EXPECT_TRUE(refused({.temperature = HUGE_VAL}, "temperature is inf"));
  EXPECT_TRUE(refused({.top_k = -2}, "top_k is -2"));
  EXPECT_TRUE(refused({.top_p = 1.5}, "top_p is 1.5"));
  EXPECT_TRUE(refused({.min_p = std::nan("")}, "min_p is nan"));
  EXPECT_TRUE(refused({.repetition_penalty = 0}, "repetition_penalty is 0"));
  EXPECT_TRUE(refused({.choice = -1}, "choice is -1"));
}

}  // namespace
}  // namespace assay
