// A token's logits depend only on the tokens before it. Each case runs a few seeded requests in the plainest
// way, then again with something else changed, and compares every bit.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "backends/cpu/cpu_backend.hpp"
#include "base/random.hpp"
#include "engine/replies.hpp"

namespace assay {
namespace {

using test::Reply;

constexpr int kNewTokens = 10;

// Changing a hash means raising kNumericsVersion.
constexpr int kHashedNumericsVersion = 1;
constexpr uint64_t kHash = 16699652245379258636U;
constexpr uint64_t kQuantizedHash = 3112156945665739456U;
constexpr uint64_t kGemmaAndExpertsHash = 2748914516871863314U;

// kHash covers the first kFirstFamilies of these.
constexpr std::array kFamilies = {"llama",       "mistral",        "qwen2",       "qwen3",
                                  "phi3",        "gpt2",           "gemma3_text", "gemma4",
                                  "gemma4_text", "gemma4_unified", "qwen3_moe"};
constexpr size_t kFirstFamilies = 6;

constexpr std::string_view kWideConfig = R"({"model_type": "qwen3", "dtype": "bfloat16", "vocab_size": 260,
  "hidden_size": 136, "intermediate_size": 140, "num_hidden_layers": 2, "num_attention_heads": 2,
  "num_key_value_heads": 1, "head_dim": 72})";

constexpr std::string_view kWideGemmaConfig = R"({"model_type": "gemma4_text", "dtype": "bfloat16",
  "vocab_size": 260, "hidden_size": 136, "intermediate_size": 72, "num_hidden_layers": 2,
  "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 40, "global_head_dim": 72,
  "sliding_window": 300, "attention_k_eq_v": true, "hidden_size_per_layer_input": 20,
  "enable_moe_block": true, "num_experts": 20, "top_k_experts": 3, "moe_intermediate_size": 72,
  "final_logit_softcapping": 30})";

struct Policy {
  const char* name;
  DType kv;
  ActivationChoice activations;
  WeightChoice weights;
};
constexpr std::array<Policy, 3> kPolicies = {{{"f16_kv", DType::f16, DType::f32},
                                              {"f32_kv", DType::f32, DType::f32},
                                              {"bf16_activations", DType::f16, DType::bf16}}};

// Dense, and with experts. Groups divide their rows.
constexpr std::array<std::string_view, 2> kQuantizedConfigs = {
    R"({"model_type": "qwen3", "dtype": "bfloat16", "vocab_size": 260, "hidden_size": 96,
  "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1,
  "head_dim": 48})",
    R"({"model_type": "gemma4_text", "dtype": "bfloat16", "vocab_size": 260, "hidden_size": 96,
  "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1,
  "head_dim": 32, "global_head_dim": 48, "sliding_window": 300, "hidden_size_per_layer_input": 0,
  "enable_moe_block": true, "num_experts": 6, "top_k_experts": 2, "moe_intermediate_size": 64})"};

std::vector<Policy> int8_policies() {
  WeightChoice mixed(WeightFormat::nvfp4);
  mixed.set(Role::attn_qkv, WeightFormat::q8);
  mixed.set(Role::attn_out, WeightFormat::q5);
  mixed.set(Role::router, WeightFormat::q8);
  mixed.set(Role::head, WeightFormat::q6);
  return {{"q4", DType::f16, kAutoActivations, WeightChoice(WeightFormat::q4)},
          {"mixed_with_q8_kv", DType::q8, DType::q8, mixed}};
}

ModelFiles random_model(std::string_view config) {
  return {ConfigFile::parse(config, "config.json"), std::nullopt};
}

// Requests on one model, whose replies cross the ends of pages and of blocks of keys.
class Scenario {
 public:
  Scenario(ModelFiles model, const Policy& policy, uint64_t seed) : model_(std::move(model)), seed_(seed) {
    const int context = std::min(576, describe_decoder(model_.config).max_context);
    options = {.kv = policy.kv,
               .activations = policy.activations,
               .weights = policy.weights,
               .context = context,
               .prefix_cache = false};

    const int long_size = context / 256 * 256 - between(1, kNewTokens - 2);
    const std::vector<TokenId> long_prompt = test::random_tokens(seed, long_size);
    add(test::random_tokens(seed + 1, between(1, 9)));
    add(long_prompt);
    add(test::random_tokens(seed + 2, 64 - between(1, kNewTokens - 2)));
    add(test::branch(long_prompt, between(65, 127), 20));
    requests.back().score_from = static_cast<int>(requests.back().prompt.size()) - 30;
  }

  int between(int low, int high) {
    return low + static_cast<int>(random_bits(~seed_, draws_++) % (high - low + 1));
  }
  Engine engine() const { return {*make_cpu_backend(cpu), model_, options}; }
  void use_least_memory() {
    options.memory_bytes = test::least_memory(*make_cpu_backend(cpu), model_, options);
  }
  std::vector<Reply> run() const {
    Engine running = engine();
    return test::run_together(running, requests);
  }

  CpuOptions cpu = {.threads = 1};
  EngineOptions options;
  std::vector<Request> requests;

 private:
  void add(std::vector<TokenId> prompt) {
    const SamplingSettings seeded = {
        .temperature = 0.9, .top_p = 0.9, .repetition_penalty = 1.1, .seed = seed_};
    requests.push_back({.prompt = std::move(prompt),
                        .sampling = requests.size() % 2 == 0 ? SamplingSettings{} : seeded,
                        .max_new_tokens = kNewTokens,
                        .top_logits = test::kVocabulary});
  }

  ModelFiles model_;
  uint64_t seed_;
  uint64_t draws_ = 0;
};

testing::AssertionResult same_bits(const std::vector<Reply>& actual, const std::vector<Reply>& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual.at(i).finish != FinishReason::length) return testing::AssertionFailure() << actual[i].error;
    if (actual[i].bits() != expected[i].bits())
      return testing::AssertionFailure() << "request " << i << " differs";
  }
  return testing::AssertionSuccess();
}

void check_threads(Scenario scenario, const std::vector<Reply>& expected) {
  scenario.cpu.threads = scenario.between(2, 3);
  EXPECT_TRUE(same_bits(scenario.run(), expected)) << *scenario.cpu.threads << " threads";
}

void check_chunks(Scenario scenario, const std::vector<Reply>& expected) {
  scenario.options.prefill_chunk = scenario.between(2, 70);
  EXPECT_TRUE(same_bits(scenario.run(), expected)) << "chunks of " << *scenario.options.prefill_chunk;
}

void check_batch_mates(Scenario scenario, const std::vector<Reply>& expected) {
  scenario.options.max_sequences = 4;
  scenario.options.scores_prompts = true;
  scenario.options.prefill_chunk = scenario.between(100, 300);
  EXPECT_TRUE(same_bits(scenario.run(), expected)) << "batch mates";
}

// The last token of each reply, this time straight from a prefill of all before it.
void check_prefill_against_decode(Scenario scenario, std::vector<Reply> expected) {
  scenario.options.prefill_chunk = scenario.options.context;
  for (size_t i = 0; i < expected.size(); ++i) {
    Request& request = scenario.requests[i];
    request.prompt.insert(request.prompt.end(), expected[i].tokens.begin(), expected[i].tokens.end() - 1);
    request.max_new_tokens = 1;
    request.score_from.reset();
    expected[i] = {.tokens = {expected[i].tokens.back()}, .logits = {expected[i].logits.back()}};
  }
  EXPECT_TRUE(same_bits(scenario.run(), expected)) << "prefill against decode";
}

void check_prefix_hits(Scenario scenario, const std::vector<Reply>& expected) {
  scenario.options.prefix_cache = true;
  Engine engine = scenario.engine();
  const std::vector<Reply> first = test::run_together(engine, scenario.requests);
  EXPECT_TRUE(same_bits(first, expected)) << "a hit on another prompt";
  EXPECT_EQ(first[3].cached_prompt_tokens, *scenario.requests[3].score_from - 1);
  const std::vector<Reply> again = test::run_together(engine, scenario.requests);
  EXPECT_TRUE(same_bits(again, expected)) << "a hit on the same prompt";
  EXPECT_EQ(again[1].cached_prompt_tokens, std::ssize(scenario.requests[1].prompt) - 1);
}

// Each reply needs a further page after a few tokens, and the pool is too small for them all.
void check_preemption(Scenario scenario, const std::vector<Reply>& expected) {
  std::vector<Request> crowd;
  std::vector<Reply> crowd_expected;
  for (const int request : {2, 1, 2, 2, 2, 2, 2, 2, 2}) {
    crowd.push_back(scenario.requests[request]);
    crowd_expected.push_back(expected[request]);
  }
  scenario.options.max_sequences = static_cast<int>(crowd.size());
  scenario.options.prefill_chunk = scenario.options.context;
  scenario.options.prefix_cache = scenario.between(0, 1) == 1;
  scenario.use_least_memory();
  Engine engine = scenario.engine();
  EXPECT_TRUE(same_bits(test::run_together(engine, crowd), crowd_expected)) << "preemption";
  EXPECT_GT(engine.preemptions(), 0);
}

void check_targets(Scenario scenario, const std::vector<Reply>& expected) {
  const std::string used = make_cpu_backend(scenario.cpu)->info().isa;
  for (const std::string& target : cpu_targets()) {
    if (target == used) continue;
    scenario.cpu.isa = target;
    EXPECT_TRUE(same_bits(scenario.run(), expected)) << target << " against " << used;
  }
}

void check_all(const Scenario& scenario) {
  const std::vector<Reply> expected = scenario.run();
  check_threads(scenario, expected);
  check_chunks(scenario, expected);
  check_batch_mates(scenario, expected);
  check_prefill_against_decode(scenario, expected);
  check_prefix_hits(scenario, expected);
  check_preemption(scenario, expected);
  if (scenario.options.activations != DType::bf16) check_targets(scenario, expected);
}

// --gtest_random_seed=N explores other requests and settings.
uint64_t seed_of(int model, int policy) {
  return random_bits(random_bits(GTEST_FLAG_GET(random_seed), model), policy);
}

using SameBits = testing::TestWithParam<std::tuple<int, int>>;

TEST_P(SameBits, WhateverElseChanges) {
  const auto [family, policy] = GetParam();
  check_all(Scenario(test::tiny_model(kFamilies[family]), kPolicies[policy], seed_of(family, policy)));
}

INSTANTIATE_TEST_SUITE_P(Families, SameBits,
                         testing::Combine(testing::Range<int>(0, kFamilies.size()),
                                          testing::Range<int>(0, kPolicies.size())),
                         [](const auto& test) {
                           return std::string(kFamilies[std::get<0>(test.param)]) + "_" +
                                  kPolicies[std::get<1>(test.param)].name;
                         });

using SameInt8Bits = SameBits;

TEST_P(SameInt8Bits, WhateverElseChanges) {
  const auto [model, policy] = GetParam();
  const Scenario scenario(random_model(kQuantizedConfigs[model]), int8_policies()[policy],
                          seed_of(model, policy));
  Engine engine = scenario.engine();
  std::set<std::string> kernels;
  for (const Launch& launch : engine.program().launches()) {
    if (!std::holds_alternative<fused::Linear>(launch.work)) continue;
    if (launch.label.role == Role::router &&
        scenario.options.weights.of(Role::router) == WeightFormat::stored)
      continue;
    kernels.insert(launch.kernel.substr(0, launch.kernel.find("int8")));
  }
  ASSERT_EQ(kernels,
            model == 0 ? std::set<std::string>({"matmul_"}) : std::set<std::string>({"experts_", "matmul_"}));
  check_all(scenario);
}

INSTANTIATE_TEST_SUITE_P(Quantized, SameInt8Bits,
                         testing::Combine(testing::Range(0, 2), testing::Range(0, 2)), [](const auto& test) {
                           return std::string(std::get<0>(test.param) == 0 ? "dense_" : "experts_") +
                                  int8_policies()[std::get<1>(test.param)].name;
                         });

void expect_hash(std::vector<Scenario> scenarios, uint64_t expected) {
  ASSERT_EQ(kNumericsVersion, kHashedNumericsVersion) << "record the hash of the new version";
  ASSERT_FALSE(cpu_targets().empty());
  for (const std::string& target : cpu_targets()) {
    uint64_t hash = 0;
    for (Scenario& scenario : scenarios) {
      scenario.cpu.isa = target;
      for (const Reply& reply : scenario.run()) {
        for (const uint32_t word : reply.bits()) hash = random_bits(hash, word);
      }
    }
    EXPECT_EQ(hash, expected) << "bits have changed on " << target
                              << ": undo that, or raise kNumericsVersion";
  }
}

void expect_hash(std::string_view wide_config, std::span<const char* const> families, uint64_t expected) {
  // The tiny checkpoints are too narrow to show the order in which a long sum is taken.
  std::vector<Scenario> scenarios = {{random_model(wide_config), kPolicies[0], 1}};
  for (const char* family : families) scenarios.emplace_back(test::tiny_model(family), kPolicies[0], 1);
  expect_hash(std::move(scenarios), expected);
}

TEST(NumericsVersion, NamesTheBitsOfInt8OnEveryTarget) {
  std::vector<Scenario> scenarios;
  for (const std::string_view config : kQuantizedConfigs) {
    for (const Policy& policy : int8_policies()) scenarios.emplace_back(random_model(config), policy, 1);
  }
  expect_hash(std::move(scenarios), kQuantizedHash);
}

TEST(NumericsVersion, NamesTheBitsOfEveryFamilyOnEveryTarget) {
  expect_hash(kWideConfig, std::span(kFamilies).first(kFirstFamilies), kHash);
}

TEST(NumericsVersion, NamesTheBitsOfGemmaAndExpertsOnEveryTarget) {
  expect_hash(kWideGemmaConfig, std::span(kFamilies).subspan(kFirstFamilies), kGemmaAndExpertsHash);
}

}  // namespace
}  // namespace assay
