#include "engine/engine.hpp"

#include <cmath>
#include <fstream>
#include <iterator>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/reference/reference_backend.hpp"
#include "engine/replies.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay {
namespace {

using test::branch;
using test::random_tokens;
using test::refuses;
using test::Reply;
using test::run;
using testing::HasSubstr;

Engine engine_for(const ModelFiles& model, const EngineOptions& options = {}) {
  return {*make_reference_backend(4), model, options};
}

Engine engine_for(std::string_view family, const EngineOptions& options = {}) {
  return engine_for(test::tiny_model(family), options);
}

Request request_for(std::vector<TokenId> prompt, int new_tokens = 4) {
  return {.prompt = std::move(prompt), .max_new_tokens = new_tokens, .top_logits = test::kVocabulary};
}

Reply run_cold(std::string_view family, const Request& request) {
  Engine engine = engine_for(family, {.prefix_cache = false});
  return run(engine, request);
}

TEST(Engine, GivesTheGreedyTokensOfTransformers) {
  const test::TempFolder folder;
  std::filesystem::copy(test::fixture("models/qwen2/expected.safetensors"),
                        folder.path() / "model.safetensors");
  const auto expected = [&](std::string_view name) {
    const std::vector<float> values = Checkpoint::open(folder.path()).tensor(name)->read_floats();
    return std::vector<TokenId>(values.begin(), values.end());
  };
  Engine engine = engine_for("qwen2", {.kv = DType::f32, .prefill_chunk = 7});
  const Reply reply =
      run(engine, request_for(expected("prompt"), static_cast<int>(expected("tokens").size())));
  EXPECT_EQ(reply.tokens, expected("tokens"));
  EXPECT_EQ(reply.finish, FinishReason::length);
}

TEST(Engine, RefusesRequestsThatCanNeverRun) {
  Engine engine = engine_for("llama", {.context = 32});
  const auto refused = [&](const Request& request, std::initializer_list<std::string_view> words) {
    return refuses([&] { engine.submit(request); }, words);
  };
  EXPECT_TRUE(refused({}, {"empty"}));
  EXPECT_TRUE(refused({.prompt = random_tokens(1, 40)}, {"40 tokens", "context holds 32"}));
  EXPECT_TRUE(refused({.prompt = {1, 260}}, {"token id 260", "index 1"}));
  EXPECT_TRUE(refused({.prompt = {-1}}, {"token id -1"}));
  EXPECT_TRUE(refused({.prompt = {1}, .sampling = {.top_p = 2}}, {"top_p"}));
  EXPECT_TRUE(refused({.prompt = {1}, .max_new_tokens = -1}, {"max_new_tokens is -1"}));
  EXPECT_TRUE(refused({.prompt = {1}, .top_logits = -1}, {"top_logits is -1"}));
  EXPECT_TRUE(refused({.prompt = {1, 2}, .score_from = 0}, {"score_from is 0"}));
  EXPECT_TRUE(refused({.prompt = {1, 2}, .score_from = 3}, {"score_from is 3"}));
  EXPECT_TRUE(engine.idle());
}

TEST(Engine, AReplyEndsAtTheContextLimit) {
  Engine engine = engine_for("llama", {.context = 32});
  for (const int size : {30, 31, 32}) {
    const Reply reply = run(engine, {.prompt = random_tokens(1, size)});
    EXPECT_EQ(std::ssize(reply.tokens), 32 - size);
    EXPECT_EQ(reply.finish, FinishReason::length);
  }
  EXPECT_EQ(run(engine, request_for(random_tokens(1, 30), INT32_MAX)).tokens.size(), 2);
  EXPECT_TRUE(run(engine, request_for({1}, 0)).tokens.empty());
}

TEST(Engine, AnyStopTokenEndsTheReplyEvenAtTheLengthLimit) {
  Engine engine = engine_for("mistral");
  Request request = request_for(random_tokens(1, 5), 3);
  const std::vector<TokenId> tokens = run(engine, request).tokens;
  for (const int last : {0, 2}) {
    request.stop_tokens = {259, tokens[last]};
    const Reply reply = run(engine, request);
    EXPECT_EQ(reply.tokens, std::vector(tokens.begin(), tokens.begin() + last + 1));
    EXPECT_EQ(reply.finish, FinishReason::stop);
  }
}

TEST(Engine, TopLogitsComeBeforeThePenalty) {
  Request request = request_for(random_tokens(1, 20), 1);
  const Reply plain = run_cold("llama", request);
  request.sampling = {.temperature = 2, .repetition_penalty = 5};
  request.top_logits = 1000;
  EXPECT_EQ(run_cold("llama", request).logits, plain.logits);
}

TEST(Engine, ScoresArePromptTokensLogSoftmax) {
  const std::vector<TokenId> prompt = random_tokens(1, 12);
  Engine engine = engine_for("qwen2", {.scores_prompts = true});
  const Request scoring = {.prompt = prompt, .max_new_tokens = 0, .score_from = 1};
  const Reply scored = run(engine, scoring);
  ASSERT_EQ(scored.logprobs.size(), 11);
  for (int target = 1; target < 12; ++target) {
    const Reply next = run(engine, request_for(branch(prompt, target, 0), 1));
    double total = 0;
    for (const TokenLogit token : next.logits[0]) total += std::exp(double{token.logit});
    const float logit = std::ranges::find(next.logits[0], prompt[target], &TokenLogit::id)->logit;
    EXPECT_NEAR(scored.logprobs[target - 1], logit - std::log(total), 2e-6);
  }
  EXPECT_EQ(run_cold("qwen2", scoring).logprobs, scored.logprobs);
}

TEST(Engine, ScoringLimitsThePrefixHit) {
  Engine engine = engine_for("llama");
  const Request request = {.prompt = random_tokens(1, 20), .max_new_tokens = 2, .score_from = 7};
  const Reply cold = run(engine, request);
  const Reply warm = run(engine, request);
  EXPECT_EQ(warm.cached_prompt_tokens, 6);
  EXPECT_EQ(warm.logprobs.size(), 13);
  EXPECT_EQ(warm.bits(), cold.bits());
}

TEST(Engine, APrefixWhoseWindowWasReleasedIsComputedAgain) {
  const std::vector<TokenId> prompt = random_tokens(1, 40);
  for (const std::string_view family : {"mistral", "qwen2"}) {
    Engine engine = engine_for(family, {.prefill_chunk = 4});
    std::vector<int> hits;
    for (const auto& tokens : {prompt, branch(prompt, 10, 30), branch(prompt, 20, 20), prompt}) {
      const Request request = request_for(tokens, 20);
      const Reply reply = run(engine, request);
      EXPECT_EQ(reply.bits(), run_cold(family, request).bits());
      hits.push_back(reply.cached_prompt_tokens);
    }
    // The step that reaches the prompt's last 16 tokens starts at 20, so that window is kept.
    EXPECT_THAT(hits, testing::ElementsAre(0, 0, 20, 39));
  }
}

TEST(Engine, TheNextTurnReusesTheReply) {
  Engine engine = engine_for("qwen2");
  std::vector<TokenId> chat = random_tokens(1, 10);
  for (const TokenId token : run(engine, request_for(chat, 20)).tokens) chat.push_back(token);
  const Request turn = request_for(branch(chat, 30, 5));
  const Reply reply = run(engine, turn);
  EXPECT_EQ(reply.cached_prompt_tokens, 29);
  EXPECT_EQ(reply.bits(), run_cold("qwen2", turn).bits());
}

TEST(Engine, OneRequestEightCopiesAndACachedOneAgree) {
  for (const double temperature : {0.0, 1.0}) {
    Request request = request_for(random_tokens(1, 22), 6);
    request.sampling = {.temperature = temperature, .top_p = 0.9, .seed = 5};
    const Reply alone = run_cold("qwen3", request);
    Engine engine = engine_for("qwen3", {.max_sequences = 8});
    for (const Reply& copy : test::run_together(engine, std::vector(8, request))) {
      EXPECT_EQ(copy.bits(), alone.bits());
    }
    const Reply cached = run(engine, request);
    EXPECT_EQ(cached.cached_prompt_tokens, 21);
    EXPECT_EQ(cached.bits(), alone.bits());
  }
}

TEST(Engine, CancellingWhileQueuedInPrefillOrInDecodeLeavesOthersUnchanged) {
  const Request kept = request_for(random_tokens(1, 3), 12);
  const Request dropped = request_for(random_tokens(2, 20), 30);
  for (const auto& [steps, computed] : {std::pair(0, 0), {2, 12}, {6, 22}}) {
    Engine engine = engine_for("llama", {.prefill_chunk = 8, .max_sequences = 2});
    const RequestId kept_id = engine.submit(kept);
    const RequestId dropped_id = engine.submit(dropped);
    std::map<RequestId, Reply> replies;
    const auto collect = [&](const Update& update) { replies[update.request].add(update); };
    for (int i = 0; i < steps; ++i) engine.step(collect);
    engine.cancel(dropped_id);
    engine.cancel(dropped_id);
    replies.erase(dropped_id);
    while (!engine.idle()) engine.step(collect);
    EXPECT_FALSE(replies.contains(dropped_id));
    EXPECT_EQ(replies[kept_id].bits(), run_cold("llama", kept).bits());
    EXPECT_EQ(run(engine, request_for(dropped.prompt)).cached_prompt_tokens, std::min(computed, 19));
  }
}

TEST(Engine, CancelledRequestsGiveTheirPagesBack) {
  Engine engine = engine_for("llama", {.max_sequences = 4, .prefix_cache = false});
  for (int i = 0; i < 4; ++i) {
    const RequestId id = engine.submit({.prompt = random_tokens(i, 10)});
    engine.step([](const Update&) {});
    engine.cancel(id);
    EXPECT_EQ(engine.committed_kv_bytes(), 3 * engine.budget().footprint.page_bytes[0]);
  }
}

TEST(Engine, TheCallbackMayCancelAndSubmit) {
  Engine engine = engine_for("llama", {.max_sequences = 3});
  const Request request = request_for({1, 2}, 3);
  const RequestId first = engine.submit(request);
  const RequestId second = engine.submit(request);
  RequestId third = 0;
  engine.step([&](const Update& update) {
    EXPECT_EQ(update.request, first);
    engine.cancel(first);
    engine.cancel(second);
    third = engine.submit(request);
  });
  const std::map<RequestId, Reply> replies = test::drain(engine);
  ASSERT_EQ(replies.size(), 1);
  EXPECT_EQ(replies.at(third).bits(), run_cold("llama", request).bits());
}

TEST(Engine, ACallbackThatThrowsCostsOtherRequestsNothing) {
  Engine engine = engine_for("qwen2", {.max_sequences = 2});
  const Request request = request_for(random_tokens(2, 15));
  engine.submit(request_for({1}));
  const RequestId second = engine.submit(request);
  EXPECT_TRUE(refuses([&] { engine.step([](const Update&) { fail("broken pipe"); }); }, {"broken pipe"}));
  EXPECT_EQ(test::drain(engine).at(second).bits(), run_cold("qwen2", request).bits());
}

// The tiny Mistral with one row of one tensor set to a value.
class Spoiled {
 public:
  Spoiled(std::string_view name, int64_t row, float value) {
    const std::filesystem::path source = test::fixture("models/mistral");
    const Tensor tensor = Checkpoint::open(source).tensor(name);
    std::string original(tensor->bytes(), '\0');
    tensor->read({.rows = tensor->rows(), .columns = tensor->columns()},
                 reinterpret_cast<std::byte*>(original.data()));
    std::ifstream stream(source / "model.safetensors", std::ios::binary);
    std::string file(std::istreambuf_iterator<char>(stream), {});
    char* start = &file.at(file.find(original)) + row * tensor->columns() * size_of(tensor->dtype());
    narrow(tensor->dtype(), std::vector(tensor->columns(), value), reinterpret_cast<std::byte*>(start));
    folder_.write("model.safetensors", file);
    std::filesystem::copy(source / "config.json", folder_.path());
  }
  ModelFiles model() const { return test::open_model(folder_.path()); }

 private:
  test::TempFolder folder_;
};

TEST(Engine, ANonFiniteLogitFailsOnlyItsRequest) {
  const Spoiled spoiled("model.embed_tokens.weight", 259, std::nanf(""));
  const Request sound = request_for(random_tokens(1, 6), 12);
  Request doomed = request_for(random_tokens(2, 9));
  doomed.prompt[7] = 259;
  Engine engine = engine_for(spoiled.model(), {.max_sequences = 3});
  const std::vector<Reply> replies = test::run_together(engine, {sound, doomed, sound});
  EXPECT_EQ(replies[1].finish, FinishReason::error);
  EXPECT_THAT(replies[1].error, testing::AllOf(HasSubstr("position 8"), HasSubstr("the embedding")));
  EXPECT_TRUE(replies[1].tokens.empty());
  EXPECT_EQ(replies[0].bits(), run_cold("mistral", sound).bits());
  EXPECT_EQ(replies[2].bits(), replies[0].bits());
  EXPECT_EQ(run(engine, request_for(branch(doomed.prompt, 7, 0))).cached_prompt_tokens, 0);
}

TEST(Engine, TheReplayOfAFailureTakesThePagesThatItNeeds) {
  const Spoiled spoiled("model.embed_tokens.weight", 259, std::nanf(""));
  EngineOptions options = {.context = 32, .prefill_chunk = 32, .max_sequences = 2};
  options.memory_bytes = test::least_memory(*make_reference_backend(4), spoiled.model(), options);
  Engine engine = engine_for(spoiled.model(), options);
  const Request sound = request_for(random_tokens(1, 24), 8);
  Request doomed = request_for(sound.prompt);
  doomed.prompt.push_back(259);
  const std::vector<Reply> replies = test::run_together(engine, {sound, doomed});
  EXPECT_THAT(replies[1].error, HasSubstr("the embedding"));
  EXPECT_EQ(engine.preemptions(), 1);
  EXPECT_EQ(replies[0].bits(), run_cold("mistral", sound).bits());
}

// The CPU back end fuses launches, so a replay sees fewer values there.
TEST(Engine, ANonFiniteLogitNamesTheFirstLayer) {
  const Spoiled spoiled("model.layers.1.mlp.up_proj.weight", 3, HUGE_VALF);
  for (const auto& backend : {make_reference_backend(), make_cpu_backend()}) {
    Engine engine(*backend, spoiled.model(), {.prefill_chunk = 4});
    const Reply reply = run(engine, {.prompt = random_tokens(1, 10), .score_from = 6});
    EXPECT_THAT(reply.error, testing::AllOf(HasSubstr("layer 1 (mlp)"), testing::Not(HasSubstr("--kv"))));
  }
}

TEST(Engine, AnOverflowOfTheF16CacheSuggestsF32) {
  const Spoiled spoiled("model.layers.1.self_attn.v_proj.weight", 0, 60000);
  const Request request = request_for(random_tokens(1, 10));
  for (const auto& backend : {make_reference_backend(), make_cpu_backend()}) {
    Engine narrow(*backend, spoiled.model(), {});
    EXPECT_THAT(run(narrow, request).error, testing::AllOf(HasSubstr("layer 1"), HasSubstr("--kv f32")));
    Engine wide(*backend, spoiled.model(), {.kv = DType::f32});
    EXPECT_EQ(run(wide, request).finish, FinishReason::length);
  }
}

}  // namespace
}  // namespace assay
