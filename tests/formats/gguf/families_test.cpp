#include "backends/cpu/cpu_backend.hpp"
#include "backends/reference/reference_backend.hpp"
#include "base/input_file.hpp"
#include "formats/gguf/sketch.hpp"
#include "formats/safetensors.hpp"
#include "models/sequence.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay::test {
namespace {

using testing::ElementsAre;

std::string bytes_of_fixture(const std::string& name) {
  return read_file(fixture("gguf") / (name + ".gguf"), 1 << 20);
}

// The fixture with some bytes of its header changed to as many others.
GgufModel altered(const std::string& name, const std::string& before, const std::string& after) {
  std::string bytes = bytes_of_fixture(name);
  return model_of(bytes.replace(bytes.find(before), before.size(), after));
}

GgufModel with_integer(const std::string& name, const std::string& key, uint32_t before, uint32_t after) {
  const std::string start = key + bytes_of(4);
  return altered(name, start + bytes_of(before), start + bytes_of(after));
}

void build(const GgufModel& model) {
  build_decoder({model.config(), model.checkpoint()}, {.context = 1, .page_tokens = 1});
}

void expect_logits(Backend& backend, const GgufModel& model, const std::string& name) {
  const SafetensorsFile expected(fixture("gguf/expected.safetensors"));
  const std::vector<float> prompt = expected.tensor(name + ".prompt")->read_floats();
  Sequence sequence(backend, {model.config(), model.checkpoint()}, static_cast<int>(prompt.size()));
  EXPECT_THAT(
      sequence.feed(std::vector<int32_t>(prompt.begin(), prompt.end())),
      testing::Pointwise(testing::FloatNear(1e-3F), expected.tensor(name + ".logits")->read_floats()));
}

class GgufMatchesTransformers : public testing::TestWithParam<std::string> {
 protected:
  static GgufModel model() {
    const std::string& name = GetParam();
    const std::string file = name == "split" ? "split-00001-of-00003" : name == "phi3_long" ? "phi3" : name;
    return GgufModel((fixture("gguf") / (file + ".gguf")).string());
  }
};

TEST_P(GgufMatchesTransformers, OnTheReference) {
  expect_logits(*make_reference_backend(), model(), GetParam());
}

TEST_P(GgufMatchesTransformers, OnTheCpu) { expect_logits(*make_cpu_backend(), model(), GetParam()); }

INSTANTIATE_TEST_SUITE_P(Families, GgufMatchesTransformers,
                         testing::Values("gemma3", "gemma4_experts", "gemma4_shared", "gpt2", "llama",
                                         "mistral", "phi3", "phi3_long", "quantized", "qwen2", "qwen3",
                                         "qwen3moe", "split"),
                         [](const auto& test) { return test.param; });

TEST(GgufFamilies, Gemma3NeedsNoKeyForItsLocalBaseOrItsPattern) {
  const GgufModel model = altered("gemma3", "freq_base_swa", "unknown_field");
  ASSERT_FALSE(model.metadata().has("gemma3.attention.sliding_window_pattern"));
  expect_logits(*make_reference_backend(), model, "gemma3");
}

TEST(GgufFamilies, TheConfigHoldsTheStopTokensAndTheSamplingDefaults) {
  const ConfigFile config = model_of(bytes_of_fixture("llama")).config();
  EXPECT_THAT(config.integers("eos_token_id"), ElementsAre(257, 259));
  EXPECT_TRUE(config.boolean("do_sample"));
  EXPECT_EQ(config.number("temperature"), 0.6);
  EXPECT_EQ(config.integer("top_k"), 20);
  EXPECT_FALSE(model_of(bytes_of_fixture("qwen3")).config().boolean("do_sample"));
}

TEST(GgufFamilies, ErrorsPointAtTheFile) {
  const auto fails = [](const GgufModel& model, std::initializer_list<std::string_view> words) {
    return refuses([&] { build(model); }, words);
  };
  EXPECT_TRUE(
      fails(altered("qwen3", "qwen3", "mamba"), {"m.gguf: general.architecture", "mamba", "qwen3moe"}));
  EXPECT_TRUE(
      fails(altered("qwen3", "block_count", "block_total"), {"m.gguf: qwen3.block_count", "no value"}));
  EXPECT_TRUE(fails(with_integer("qwen3", "block_count", 2, 1U << 30), {"qwen3.block_count", "limit"}));
  EXPECT_TRUE(fails(with_integer("qwen3", "block_count", 2, 1), {"m.gguf: model.layers.1", "no place"}));
  EXPECT_TRUE(
      fails(with_integer("qwen3", "head_count_kv", 2, 3), {"m.gguf", "does not divide", "convert the file"}));
  EXPECT_TRUE(
      fails(with_integer("llama", "rope.dimension_count", 8, 4), {"llama.rope.dimension_count", "only 8"}));
  EXPECT_TRUE(fails(altered("mistral", "linear", "spiral"), {"llama.rope.scaling.type", "spiral"}));
  EXPECT_TRUE(fails(altered("llama", "rope_freqs", "rope_other"), {"m.gguf: rope_other.weight", "no place"}));
  EXPECT_TRUE(fails(altered("phi3", "factors_short", "factors_other"), {"no tensor rope_factors_short"}));
}

}  // namespace
}  // namespace assay::test
