#include <algorithm>
#include <tuple>

#include "formats/quantized/quantization.hpp"
#include "formats/quantized/raw_checkpoint.hpp"
#include "support/expect.hpp"

namespace assay::test {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr const char* kQuery = "model.layers.0.self_attn.q_proj.";

testing::AssertionResult refuses_settings(std::string_view settings, Words words) {
  const std::string config = RawCheckpoint::with_settings(settings).files["config.json"];
  return refuses([&] { return Quantization(ConfigFile::parse(config, "c.json")); }, words);
}

testing::AssertionResult refuses_compressed(std::string_view entries, Words words) {
  return refuses_settings(fmt::format(R"({{"quant_method": "compressed-tensors", {}}})", entries), words);
}

// The model, with another tensor as this part of a query projection, or with none.
RawCheckpoint with_part(const std::string& model, const std::string& part,
                        const std::optional<RawTensor>& tensor) {
  RawCheckpoint raw = RawCheckpoint::of(model);
  raw.tensors.erase(kQuery + part);
  if (tensor) raw.tensors[kQuery + part] = *tensor;
  return raw;
}

testing::AssertionResult refuses_part(const std::string& model, const std::string& part,
                                      const std::optional<RawTensor>& tensor, std::string_view words) {
  return refuses([&] { with_part(model, part, tensor).open(); }, {"model.safetensors", kQuery + part, words});
}

RawTensor zeros(const std::string& dtype, const std::vector<int64_t>& shape) {
  int64_t bytes = dtype.ends_with("64") ? 8 : dtype.ends_with("32") ? 4 : dtype.ends_with("16") ? 2 : 1;
  for (const int64_t size : shape) bytes *= size;
  return {dtype, shape, std::string(bytes, '\0')};
}

TEST(QuantizedRefusals, AnUnsupportedEncodingIsNamedFromTheConfigAlone) {
  EXPECT_TRUE(
      refuses_settings(R"({"quant_method": "bitsandbytes"})",
                       {"c.json: quantization_config.quant_method", "bitsandbytes", "not supported"}));
  EXPECT_TRUE(refuses_settings(R"({"load_in_4bit": true})", {"bitsandbytes"}));
  EXPECT_TRUE(refuses_settings(R"({"what": 1})", {"an unnamed method"}));
  EXPECT_TRUE(refuses_settings(R"({"quant_algo": "NVFP4_AWQ"})", {"quant_algo", "NVFP4_AWQ"}));
  EXPECT_TRUE(refuses_settings(R"({"quant_algo": "NVFP4", "pre_quant_scale": true})", {"pre_quant_scale"}));
  EXPECT_TRUE(refuses_settings(
      R"({"quant_algo": "MIXED_PRECISION", "quantized_layers": {"a.b": {"quant_algo": "W4A8_AWQ"}}})",
      {"a.b.quant_algo", "W4A8_AWQ"}));
  EXPECT_TRUE(refuses_settings(R"({"quant_method": "fp8", "fmt": "e5m2"})", {"fmt", "e5m2"}));
  EXPECT_TRUE(refuses_settings(R"({"quant_method": "awq", "version": "gemv"})", {"version", "gemv"}));
  EXPECT_TRUE(
      refuses_settings(R"({"quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin"})", {"marlin"}));
  EXPECT_TRUE(refuses_settings(R"({"bits": 4, "a.b": {"bits": 7}})", {"a.b.bits", "7-bit"}));
  EXPECT_TRUE(refuses_settings(R"({"bits": 4, "a.b": {"global_scale": true}})", {"a.b.global_scale"}));
  EXPECT_TRUE(refuses_settings(R"({"bits": 4, "mode": "ternary"})", {"mode", "ternary"}));
  EXPECT_TRUE(refuses_compressed(R"("transform_config": {"config_groups": {"R1": {}}})", {"rotation"}));
  EXPECT_TRUE(
      refuses_compressed(R"("sparsity_config": {"format": "sparse-24-bitmask"})", {"sparse-24-bitmask"}));
  EXPECT_TRUE(refuses_compressed(R"("config_groups": {"g": {"format": "lut-b"}})", {"g.format", "lut-b"}));
  EXPECT_TRUE(refuses_compressed(R"("config_groups": {"g": {"weights": {"type": "float", "num_bits": 6}}})",
                                 {"6-bit"}));
}

TEST(QuantizedRefusals, SizesInTheSettingsAreChecked) {
  EXPECT_TRUE(refuses_settings(R"({"bits": 4, "group_size": 0})", {"group_size", "groups of 0"}));
  EXPECT_TRUE(refuses_settings(R"({"bits": 4, "group_size": 48})", {"groups of 48"}));
  EXPECT_TRUE(refuses_settings(R"({"bits": 4, "group_size": 4294967328})", {"groups of 4294967328"}));
  EXPECT_TRUE(
      refuses_settings(R"({"bits": 4, "group_size": 64, "mode": "mxfp4"})", {"mxfp4 in groups of 64"}));
  EXPECT_TRUE(
      refuses_settings(R"({"quant_method": "fp8", "weight_block_size": [0, 128]})", {"weight_block_size"}));
  EXPECT_TRUE(
      refuses_settings(R"({"quant_method": "fp8", "weight_block_size": [128]})", {"weight_block_size"}));
  EXPECT_TRUE(refuses_settings(R"({"quant_method": "gptq"})", {"bits", "no value"}));
}

TEST(QuantizedRefusals, AnUnsupportedEncodingThatOnlyATensorShowsIsNamedWithIt) {
  EXPECT_TRUE(refuses_part("modelopt_moe", "pre_quant_scale", zeros("BF16", {64}), "not supported"));
  EXPECT_TRUE(refuses_part("mlx_modes", "global_scale", zeros("F32", {}), "not supported"));
  EXPECT_TRUE(
      refuses_part("fp8_blocks", "weight", zeros("F8_E5M2", {64, 64}), "F8_E5M2, which is not supported"));
  EXPECT_TRUE(
      refuses_part("compressed_nvfp4", "weight_zero_point", zeros("I32", {8, 4}), "nvfp4 has no use for"));
  EXPECT_TRUE(refuses_part("awq", "weight", zeros("F16", {64, 64}), "beside the codes"));
}

TEST(QuantizedRefusals, PackedWeightsNeedTheirSettings) {
  for (const auto& [model, part] : {std::pair{"awq", ".qweight"}, {"compressed_nvfp4", ".weight_packed"}}) {
    RawCheckpoint raw = RawCheckpoint::of(model);
    raw.files = {{"config.json", "{}"}};
    EXPECT_TRUE(refuses([&] { raw.open(); }, {"model.safetensors", part, "no quantization settings"}));
  }
}

TEST(QuantizedRefusals, EveryPartIsNeededInItsOwnTypeAndShape) {
  const std::map<std::string, std::vector<std::string>> parts = {
      {"awq", {"qzeros", "scales"}},          {"compressed_integers", {"weight_scale", "weight_zero_point"}},
      {"compressed_mixed", {"weight_scale"}}, {"compressed_nvfp4", {"weight_scale", "weight_global_scale"}},
      {"fp8_blocks", {"weight_scale_inv"}},   {"gptq_desc_act", {"qzeros", "scales", "g_idx"}},
      {"mlx_affine", {"scales", "biases"}},   {"mlx_modes", {"scales"}},
      {"modelopt_mixed", {"weight_scale"}},   {"modelopt_moe", {"weight_scale", "weight_scale_2"}}};
  for (const auto& [model, names] : parts) {
    for (const std::string& part : names) {
      SCOPED_TRACE(fmt::format("{} {}", model, part));
      const RawTensor good = RawCheckpoint::of(model).tensors.at(kQuery + part);
      EXPECT_TRUE(refuses_part(model, part, {}, "no such tensor"));
      EXPECT_TRUE(refuses_part(model, part, zeros("I16", good.shape), "the dtype I16 where"));
      EXPECT_TRUE(refuses_part(model, part, zeros(good.dtype, {7, 3}), "the shape [7, 3] where"));
      EXPECT_TRUE(refuses_part(model, part, zeros(good.dtype, {0, int64_t{1} << 40}), "the shape [0, "));
    }
  }
}

TEST(QuantizedRefusals, CodesAreCheckedToo) {
  for (const auto& [model, part, dtype] : {std::tuple{"awq", "qweight", "I32"},
                                           {"gptq_3bit", "qweight", "I32"},
                                           {"mlx_affine", "weight", "U32"},
                                           {"modelopt_moe", "weight", "U8"},
                                           {"fp8_blocks", "weight", "F8_E4M3"}}) {
    SCOPED_TRACE(model);
    EXPECT_TRUE(refuses_part(model, part, {}, "no such tensor"));
    EXPECT_TRUE(refuses_part(model, part, zeros("F16", {64, 64}), "the dtype F16 where"));
    EXPECT_TRUE(refuses_part(model, part, zeros(dtype, {0, int64_t{1} << 50}), ""));
    EXPECT_TRUE(refuses_part(model, part, zeros(dtype, {64}), ""));
  }
  EXPECT_TRUE(refuses_part("gptq_3bit", "qweight", zeros("I32", {7, 64}), "3 bits cannot fill"));
  const RawTensor huge = raw_tensor<int64_t>("I64", {2}, {64, int64_t{1} << 62});
  EXPECT_TRUE(refuses([&] { with_part("compressed_integers", "weight_shape", huge).open(); },
                      {"q_proj.weight_packed", "does not hold"}));

  RawCheckpoint blocks = RawCheckpoint::of("mxfp4_blocks");
  blocks.tensors.erase("model.layers.0.mlp.up_proj_scales");
  EXPECT_TRUE(refuses([&] { blocks.open(); }, {"up_proj_scales", "no such tensor"}));
}

TEST(QuantizedRefusals, EachGroupOfGptqMustBeFull) {
  const auto groups = [](int32_t all) { return raw_tensor("I32", {64}, std::vector(64, all)); };
  EXPECT_TRUE(refuses_part("gptq_desc_act", "g_idx", groups(2), "the group 2, where a row has 2"));
  EXPECT_TRUE(refuses_part("gptq_desc_act", "g_idx", groups(-1), "the group -1"));
  EXPECT_TRUE(refuses_part("gptq_desc_act", "g_idx", groups(0), "more than 32 columns in group 0"));
}

TEST(QuantizedRefusals, AScaleThatIsNotFiniteIsAnErrorWhenItIsRead) {
  const auto refuses_reading = [](const std::string& model, const std::string& part, char fill,
                                  const char* words) {
    RawCheckpoint raw = RawCheckpoint::of(model);
    std::ranges::fill(raw.tensors.at(kQuery + part).bytes, fill);
    const Tensor weight = raw.open().tensor(kQuery + std::string("weight"));
    return refuses([&] { weight->read_floats(); }, {"model.safetensors", kQuery, words});
  };
  EXPECT_TRUE(refuses_reading("mlx_affine", "biases", '\xFF', "not finite"));
  EXPECT_TRUE(refuses_reading("gptq_desc_act", "scales", '\xFF', "not finite"));
  EXPECT_TRUE(refuses_reading("modelopt_moe", "weight_scale", '\x7F', "not finite"));
  EXPECT_TRUE(refuses_reading("compressed_nvfp4", "weight_global_scale", 0, "a global scale of zero"));
}

}  // namespace
}  // namespace assay::test
