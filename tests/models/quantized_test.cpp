#include <algorithm>
#include <cmath>
#include <map>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/reference/reference_backend.hpp"
#include "models/model_files.hpp"
#include "models/sequence.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay::test {
namespace {

class QuantizedModel : public testing::TestWithParam<std::string> {
 protected:
  void expect_logits_of_transformers(Backend& backend) const {
    const ConfigFile expected = ConfigFile::read(folder_ / "expected.json");
    const std::vector<int64_t> prompt = expected.integers("prompt");
    const std::vector<double> logits = expected.numbers("logits");
    Sequence sequence(backend, model_, 16);
    sequence.feed({prompt.begin(), prompt.end() - 1});
    EXPECT_THAT(
        sequence.feed({static_cast<int32_t>(prompt.back())}),
        testing::Pointwise(testing::FloatNear(1e-3F), std::vector<float>(logits.begin(), logits.end())));
  }

  std::filesystem::path folder_ = fixture("quantized") / GetParam();
  ModelFiles model_{ConfigFile::read(folder_ / "config.json"), Checkpoint::open(folder_)};
};

// The bytes of quantized weights in each format.
std::map<std::string, int64_t> coded_bytes(const ModelFiles& model) {
  const Graph graph = build_decoder(model, kSmallOptions).graph;
  std::map<std::string, int64_t> bytes;
  for (const Value value : graph.needed_for(graph.outputs())) {
    if (!graph[value].is<op::Parameter>()) continue;
    const TensorSource& tensor = *graph[value].as<op::Parameter>().tensor;
    if (tensor.encoding() != nullptr) bytes[std::string(tensor.format_name())] += tensor.bytes();
  }
  return bytes;
}

TEST_P(QuantizedModel, MatchesTransformersOnTheReference) {
  expect_logits_of_transformers(*make_reference_backend());
}

TEST_P(QuantizedModel, MatchesTransformersOnTheCpu) { expect_logits_of_transformers(*make_cpu_backend()); }

TEST_P(QuantizedModel, GetsRandomWeightsInTheSameFormats) {
  const ModelFiles random{.config = model_.config};
  std::map<std::string, int64_t> stored = coded_bytes(model_);
  ASSERT_FALSE(stored.empty());
  // mlx-lm does not record that it was told to skip v_proj, whose 32 rows would have 36 bytes each.
  if (GetParam() == "mlx_affine") stored["q4_g64"] += 32 * 36;
  EXPECT_EQ(coded_bytes(random), stored);
  const std::vector<float> logits = Sequence(*make_reference_backend(), random, 16).feed({1, 2, 3});
  EXPECT_TRUE(std::ranges::all_of(logits, [](float x) { return std::abs(x) < 20; }));
}

INSTANTIATE_TEST_SUITE_P(Formats, QuantizedModel,
                         testing::Values("awq", "compressed_integers", "compressed_mixed", "compressed_nvfp4",
                                         "fp8_blocks", "gptq_3bit", "gptq_8bit", "gptq_desc_act",
                                         "mlx_affine", "mlx_modes", "mlx_moe", "modelopt_mixed",
                                         "modelopt_moe", "mxfp4_blocks"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace assay::test
