#include "models/rope.hpp"

#include "backends/reference/reference_backend.hpp"
#include "formats/safetensors.hpp"
#include "models/model_files.hpp"
#include "models/sequence.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay::test {
namespace {

using models::Rope;
using testing::ElementsAre;
using testing::FloatEq;

Rope rope_of(std::string_view json, int head_dim) {
  return make_rope(models::read_rope_settings(ConfigFile::parse(json, "config.json"), 4096), head_dim);
}

// One head at position 1, after RoPE.
std::vector<float> turn(const Rope& rope, const std::vector<float>& head) {
  Graph graph;
  const Value x = graph.input("x", {DType::f32, Shape(Symbol::tokens, {rope.layout.head_dim})});
  const Value positions = graph.input("positions", {DType::i32, Shape(Symbol::tokens)});
  const Value turned = graph.rope(x, graph.rope_table(positions, rope.short_table), rope.layout);
  graph.mark_output(turned);
  const auto program = make_reference_backend()->compile(graph, {.extents = {.tokens = 1}});
  program->write(x, head);
  program->write(positions, std::vector<int32_t>{1});
  program->run({.tokens = 1});
  const std::span<const float> result = program->read(turned);
  return {result.begin(), result.end()};
}

TEST(Rope, PartialTurnsABlockOfLanes) {
  std::vector<float> head(512);
  head[1] = head[128] = head[511] = 1;
  const std::vector<float> turned =
      turn(rope_of(R"({"rope_theta": 1e6, "partial_rotary_factor": 0.25})", 512), head);
  head[1] = 0.692504F;
  head[65] = 0.721414F;
  EXPECT_THAT(turned, testing::Pointwise(testing::FloatNear(1e-6F), head));
}

TEST(Rope, ProportionalTurnsTheFastestPairsOfTheWholeHead) {
  const char* config =
      R"({"rope_parameters": {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25}})";
  std::vector<float> head(512);
  head[1] = head[64] = head[255] = head[320] = 1;
  const std::vector<float> turned = turn(rope_of(config, 512), head);
  head[1] = 0.583744F;
  head[257] = 0.811937F;
  EXPECT_THAT(turned, testing::Pointwise(testing::FloatNear(1e-6F), head));
}

TEST(Rope, ProportionalAndPartialDifferInPairsAndFrequencies) {
  const Rope proportional = rope_of(
      R"({"rope_theta": 65536, "partial_rotary_factor": 0.25, "rope_scaling": {"type": "proportional"}})",
      32);
  EXPECT_EQ(proportional.layout.pair_distance, 16);
  EXPECT_THAT(proportional.short_table.frequencies, ElementsAre(1, 0.5F, 0.25F, 0.125F));

  const Rope partial = rope_of(R"({"rope_theta": 65536, "partial_rotary_factor": 0.25})", 32);
  EXPECT_EQ(partial.layout.pair_distance, 4);
  EXPECT_THAT(partial.short_table.frequencies, ElementsAre(1, 0x1p-4F, 0x1p-8F, 0x1p-12F));
}

// The power function of torch is not correctly rounded, so an occasional last bit differs.
TEST(Rope, FrequenciesOfPublishedModelsHaveTheBitsOfTransformers) {
  const ConfigFile configs = ConfigFile::read(fixture("models/rope.json"));
  const SafetensorsFile expected(fixture("models/rope.safetensors"));
  for (const char* kind : {"linear", "llama3", "yarn", "proportional"}) {
    const ConfigFile config = configs.section(kind);
    const models::RopeSettings settings =
        models::read_rope_settings(config, config.positive_int("max_position_embeddings"));
    const std::vector<float> ours =
        make_rope(settings, config.positive_int("head_dim")).short_table.frequencies;
    const std::vector<float> theirs = expected.tensor(kind)->read_floats();
    ASSERT_THAT(ours, testing::Pointwise(FloatEq(), theirs)) << kind;
    size_t inexact = 0;
    for (size_t i = 0; i < ours.size(); ++i) inexact += ours[i] == theirs[i] ? 0 : 1;
    EXPECT_LE(inexact, ours.size() / 16) << kind;
  }
}

TEST(Rope, EverySpellingGivesTheSameLogits) {
  const auto logits_with = [](const char* changes) {
    return sample_logits(
        {config_without("llama", {"rope_parameters"}, changes), files_of("llama").checkpoint});
  };
  const std::vector<float> logits =
      logits_with(R"({"rope_parameters": {"rope_type": "linear", "rope_theta": 77, "factor": 2}})");
  EXPECT_NE(logits, logits_with(R"({"rope_scaling": {"type": "linear", "factor": 2}})"));
  EXPECT_NE(logits, logits_with(R"({"rope_theta": 77, "rope_scaling": null})"));
  for (const char* spelling : {
           R"({"rope_theta": 77, "rope_scaling": {"type": "linear", "factor": 2}})",
           R"({"rope_theta": 77, "rope_scaling": {"rope_type": "linear", "factor": 2}})",
           R"({"rope_theta": 77, "rope_scaling": {"rope_type": "linear", "type": "yarn", "factor": 2}})",
           R"({"rope_theta": 77, "rope_parameters": {"type": "linear", "factor": 2}})",
           R"({"rope_theta": 5, "rope_scaling": {"type": "linear", "factor": 2, "rope_theta": 77}})",
           R"({"rope_scaling": {}, "rope_parameters": {"type": "linear", "rope_theta": 77, "factor": 2}})",
       }) {
    EXPECT_EQ(logits_with(spelling), logits) << spelling;
  }
}

TEST(Rope, AThetaHiddenByASecondSpellingIsRefusedRatherThanLost) {
  const ConfigFile config = config_of("qwen3", R"({"rope_scaling": {"type": "yarn", "factor": 4}})");
  EXPECT_TRUE(
      refuses([&] { describe_decoder(config); }, {"rope_parameters.rope_theta", "rope_scaling hides"}));
}

TEST(Rope, LongropeTakesItsLongListOnlyBeyondTheOriginalContext) {
  const DecoderInfo info = describe_decoder(config_of("phi3"));
  EXPECT_EQ(info.default_context, 512);
  EXPECT_EQ(info.max_context, 2048);
  const auto logits_at = [](int context) {
    return Sequence(*make_reference_backend(), files_of("phi3"), context).feed({1, 2, 3});
  };
  EXPECT_EQ(logits_at(3), logits_at(512));
  EXPECT_NE(logits_at(512), logits_at(513));
  EXPECT_EQ(logits_at(513), logits_at(2048));
}

TEST(Rope, YarnStretchesTheContextAndNeverShortensIt) {
  const auto context_with = [](const std::string& fields) {
    const DecoderInfo info = describe_decoder(
        config_without("qwen3", {"rope_parameters"},
                       R"({"max_position_embeddings": 40960, "rope_scaling": {)" + fields + "}}"));
    EXPECT_EQ(info.default_context, info.max_context);
    return info.max_context;
  };
  EXPECT_EQ(context_with(R"("type": "yarn", "factor": 4, "original_max_position_embeddings": 32768)"),
            131072);
  EXPECT_EQ(context_with(R"("type": "yarn", "factor": 2, "original_max_position_embeddings": 4096)"), 40960);
  EXPECT_EQ(context_with(R"("type": "yarn", "factor": 1e9)"), models::kMaxContext);
  EXPECT_EQ(context_with(R"("type": "linear", "factor": 4)"), 40960);
}

TEST(Rope, RefusesWhatItCannotCompute) {
  const auto with = [](const char* model, const std::string& fields) {
    return [=] {
      describe_decoder(config_without(model, {"rope_parameters"}, R"({"rope_scaling": {)" + fields + "}}"));
    };
  };
  EXPECT_TRUE(
      refuses(with("llama", R"("type": "dynamic", "factor": 2)"), {"rope_scaling.type", "dynamic", "grows"}));
  EXPECT_TRUE(refuses(with("qwen2", R"("rope_type": "mrope")"), {"rope_scaling.rope_type", "mrope", "yarn"}));
  EXPECT_TRUE(refuses(with("phi3", R"("type": "linear", "factor": 2)"), {"linear", "default or longrope"}));
  EXPECT_TRUE(refuses(with("llama", R"("type": "linear")"), {"rope_scaling.factor", "no value"}));
  EXPECT_TRUE(
      refuses(with("llama", R"("type": "linear", "factor": 1e-300)"), {"rope_scaling.factor", "1e-300"}));
  EXPECT_TRUE(refuses(with("llama", R"("rope_theta": 1e300)"), {"rope_scaling.rope_theta", "1e+300"}));
  EXPECT_TRUE(refuses(with("llama", R"("type": "linear", "factor": 2, "partial_rotary_factor": 0.5)"),
                      {"partial_rotary_factor", "whole head"}));
  EXPECT_TRUE(
      refuses(with("phi3", R"("partial_rotary_factor": 0.01)"), {"partial_rotary_factor 0.01", "pairs"}));
  EXPECT_TRUE(refuses(with("phi3", R"("type": "longrope", "short_factor": [1, 2])"),
                      {"short_factor", "2 entries for 8 pairs"}));
  EXPECT_TRUE(
      refuses(with("qwen3", R"("full_attention": {"rope_theta": 5})"), {"full_attention", "one RoPE"}));
}

}  // namespace
}  // namespace assay::test
