#include <algorithm>
#include <bit>

#include "base/tensor_views.hpp"
#include "base/thread_pool.hpp"
#include "formats/quantized/name_list.hpp"
#include "formats/quantized/quantization.hpp"
#include "formats/quantized/raw_checkpoint.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay::test {
namespace {

using quantized::NameList;
using testing::Each;
using testing::ElementsAre;

uint32_t crc32(const std::vector<float>& values) {
  uint32_t crc = ~0U;
  for (const float value : values) {
    crc ^= std::bit_cast<uint32_t>(value + 0.0F);
    for (int bit = 0; bit < 32; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xEDB88320;
  }
  return ~crc;
}

// In the order of the model's inputs.
std::vector<float> values_of(const Checkpoint& checkpoint, const std::string& module) {
  std::vector<float> sorted = checkpoint.tensor(module + ".weight")->read_floats();
  if (!checkpoint.contains(module + ".input_order")) return sorted;
  const std::vector<float> order = checkpoint.tensor(module + ".input_order")->read_floats();
  std::vector<float> values(sorted.size());
  for (size_t i = 0; i < sorted.size(); ++i)
    values.at(i - i % order.size() + static_cast<size_t>(order[i % order.size()])) = sorted[i];
  return values;
}

class LibraryFile : public testing::TestWithParam<std::string> {
 protected:
  std::filesystem::path folder_ = fixture("quantized") / GetParam();
  Checkpoint checkpoint_ = Checkpoint::open(folder_);
  ConfigFile checksums_ = ConfigFile::read(folder_ / "expected.json").section("checksums");
};

TEST_P(LibraryFile, DecodesToTheLibrarysValues) {
  ASSERT_GE(checksums_.keys().size(), 7U);
  for (const std::string& module : checksums_.keys())
    EXPECT_EQ(crc32(values_of(checkpoint_, module)), checksums_.integer(module)) << module;
}

TEST_P(LibraryFile, ShowsOneTensorForEachModule) {
  for (const std::string& name : checkpoint_.names()) {
    if (GetParam() == "gptq_desc_act" && name.ends_with(".input_order")) continue;
    ASSERT_THAT(name, testing::EndsWith(".weight"));
    EXPECT_EQ(checkpoint_.tensor(name)->encoding() != nullptr,
              checksums_.has(name.substr(0, name.rfind('.'))))
        << name;
  }
}

TEST_P(LibraryFile, ReadsAnyRunOfRows) {
  for (const std::string& module : checksums_.keys()) {
    const Tensor whole = checkpoint_.tensor(module + ".weight");
    std::vector<float> joined;
    for (int64_t row = 0; row < whole->rows(); row += 13) {
      const int64_t count = std::min<int64_t>(13, whole->rows() - row);
      const std::vector<float> part =
          joined_rows({count, whole->columns()}, {{whole, row, count}})->read_floats();
      joined.insert(joined.end(), part.begin(), part.end());
    }
    EXPECT_TRUE(joined == whole->read_floats()) << module;
  }
}

TEST_P(LibraryFile, IsStoredAsItsSettingsDeclare) {
  const ConfigFile config = ConfigFile::read(folder_ / "config.json");
  const Quantization quantization(config);
  const DType dtype = config.string("dtype") == "float16" ? DType::f16 : DType::bf16;
  for (const std::string& name : checkpoint_.names()) {
    const Tensor tensor = checkpoint_.tensor(name);
    if (tensor->shape().size() < 2) continue;
    // mlx-lm does not record that it was told to skip this one.
    if (GetParam() == "mlx_affine" && name.ends_with("v_proj.weight")) continue;
    const auto declared =
        quantization.declared_encoding(name.substr(0, name.rfind('.')), tensor->columns(), dtype);
    EXPECT_TRUE(tensor->encoding() ? declared == *tensor->encoding() : !declared)
        << name << " is " << tensor->format_name() << ", declared as "
        << (declared ? declared->name : "float");
  }
}

INSTANTIATE_TEST_SUITE_P(Quantized, LibraryFile,
                         testing::Values("awq", "compressed_integers", "compressed_mixed", "compressed_nvfp4",
                                         "fp8_blocks", "gptq_3bit", "gptq_8bit", "gptq_desc_act",
                                         "mlx_affine", "mlx_modes", "mlx_moe", "modelopt_mixed",
                                         "modelopt_moe", "mxfp4_blocks"),
                         [](const auto& test) { return test.param; });

constexpr const char* kModelOpt = R"({"quant_method": "modelopt", "quant_algo": "NVFP4"})";
constexpr const char* kCompressedNvfp4 = R"({"quant_method": "compressed-tensors", "config_groups": {"a":
    {"targets": ["Linear"], "weights": {"type": "float", "num_bits": 4, "group_size": 16}}}})";

// One row of 16 codes for 3, with a group scale of 2.
void add_nvfp4(RawCheckpoint& raw, const std::string& module, bool is_modelopt, float tensor_scale) {
  raw.tensors[module + (is_modelopt ? ".weight" : ".weight_packed")] = {"U8", {1, 8}, std::string(8, 0x55)};
  raw.tensors[module + ".weight_scale"] = {"F8_E4M3", {1, 1}, std::string(1, 0x40)};
  raw.tensors[module + (is_modelopt ? ".weight_scale_2" : ".weight_global_scale")] =
      raw_tensor<float>("F32", std::vector<int64_t>(is_modelopt ? 0 : 1, 1), {tensor_scale});
}

TEST(Nvfp4, ModelOptsTensorScaleMultipliesAndCompressedTensorsDivides) {
  RawCheckpoint modelopt = RawCheckpoint::with_settings(kModelOpt);
  RawCheckpoint compressed = RawCheckpoint::with_settings(kCompressedNvfp4);
  add_nvfp4(modelopt, "m", true, 1.0F / 4096);
  add_nvfp4(compressed, "m", false, 4096);
  EXPECT_EQ(values_of(modelopt.open(), "m"), std::vector(16, 6.0F / 4096));
  EXPECT_EQ(values_of(compressed.open(), "m"), std::vector(16, 6.0F / 4096));
}

TEST(Nvfp4, JoinedMatricesKeepTheirOwnTensorScales) {
  RawCheckpoint raw = RawCheckpoint::with_settings(kModelOpt);
  add_nvfp4(raw, "gate", true, 1);
  add_nvfp4(raw, "up", true, 4);
  const Checkpoint checkpoint = raw.open();
  CodedRows rows;
  stacked({checkpoint.tensor("gate.weight"), checkpoint.tensor("up.weight")})->read_coded(0, 2, rows);
  EXPECT_THAT(rows.outer_scales, ElementsAre(1, 4));
}

TEST(Mlx, AnOverrideHoldsUnderEitherSpellingOfItsPrefix) {
  for (const auto& [key, module] :
       {std::pair{"model.language_model.layers.0.m", "language_model.model.layers.0.m"},
        {"language_model.model.layers.0.m", "model.language_model.layers.0.m"}}) {
    RawCheckpoint raw = RawCheckpoint::with_settings(
        fmt::format(R"({{"bits": 4, "group_size": 32, "{}": {{"bits": 6, "group_size": 32}}}})", key));
    const std::string name = module;
    raw.tensors[name + ".weight"] = {"U32", {1, 6}, std::string(24, '\xFF')};
    raw.tensors[name + ".scales"] = raw_tensor<float>("F32", {1, 1}, {-2});
    raw.tensors[name + ".biases"] = raw_tensor<float>("F32", {1, 1}, {1});
    raw.tensors[name + ".bias"] = raw_tensor<float>("F32", {1}, {5});
    EXPECT_EQ(values_of(raw.open(), name), std::vector(32, -2.0F * 63 + 1));
    EXPECT_THAT(raw.open().names(), ElementsAre(name + ".bias", name + ".weight"));
  }
}

TEST(Fp8, EachMatrixOfAStackStartsItsOwnBlocksAndTheLastMayBeShort) {
  RawCheckpoint raw =
      RawCheckpoint::with_settings(R"({"quant_method": "fp8", "weight_block_size": [2, 32]})");
  raw.tensors["experts.down_proj"] = {"F8_E4M3", {2, 3, 40}, std::string(240, 0x38)};  // Ones.
  raw.tensors["experts.down_proj_scale_inv"] = raw_tensor<float>("F32", {2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  const std::vector<float> values = raw.open().tensor("experts.down_proj")->read_floats();
  std::vector<float> sample;
  for (int row = 0; row < 6; ++row)
    sample.insert(sample.end(), {values[row * 40 + 31], values[row * 40 + 32]});
  EXPECT_THAT(sample, ElementsAre(1, 2, 1, 2, 3, 4, 5, 6, 5, 6, 7, 8));
}

TEST(Fp8, OneScaleMayServeAWholeStack) {
  RawCheckpoint raw = RawCheckpoint::with_settings(R"({"quant_method": "fp8"})");
  raw.tensors["m.weight"] = {"F8_E4M3", {2, 3, 4}, std::string(24, 0x38)};
  raw.tensors["m.weight_scale"] = raw_tensor<float>("F32", {}, {3});
  EXPECT_EQ(values_of(raw.open(), "m"), std::vector(24, 3.0F));
}

TEST(CompressedTensors, SortsColumnsByTheirGroups) {
  RawCheckpoint raw = RawCheckpoint::of("compressed_integers");
  const std::string module = "model.layers.0.mlp.up_proj";
  std::vector<int32_t> groups(64, 0);
  std::fill_n(groups.begin(), 32, 1);
  CodedRows before;
  raw.open().tensor(module + ".weight")->read_coded(0, 1, before);
  raw.tensors[module + ".weight_g_idx"] = raw_tensor("I32", {64}, groups);
  CodedRows after;
  raw.open().tensor(module + ".weight")->read_coded(0, 1, after);
  std::ranges::rotate(before.codes, before.codes.begin() + 32);
  EXPECT_EQ(after.codes, before.codes);
  EXPECT_EQ(after.scales, before.scales);
  EXPECT_EQ(raw.open().tensor(module + ".input_order")->read_floats().front(), 32);
}

RawCheckpoint gptq_of_zero_codes(std::string_view format, uint32_t zero_points) {
  RawCheckpoint raw = RawCheckpoint::with_settings(
      fmt::format(R"({{"quant_method": "gptq", "bits": 4, "checkpoint_format": "{}"}})", format));
  raw.tensors["m.qweight"] = raw_tensor("I32", {1, 8}, std::vector<uint32_t>(8));
  raw.tensors["m.qzeros"] = raw_tensor<uint32_t>("I32", {1, 1}, {zero_points});
  raw.tensors["m.scales"] = raw_tensor("F32", {1, 8}, std::vector(8, 1.0F));
  return raw;
}

TEST(Gptq, ZeroPointsAreStoredLessOneBeforeVersion2) {
  EXPECT_THAT(values_of(gptq_of_zero_codes("gptq", 0x77777777).open(), "m"), Each(-8));
  EXPECT_THAT(values_of(gptq_of_zero_codes("gptq", 0xFFFFFFFF).open(), "m"), Each(0));
  EXPECT_THAT(values_of(gptq_of_zero_codes("gptq_v2", 0x77777777).open(), "m"), Each(-7));
}

TEST(Gptq, ABiasOfZerosIsThereOnlyForAModelThatAsks) {
  RawCheckpoint raw = gptq_of_zero_codes("gptq", 0);
  raw.tensors["m.bias"] = raw_tensor("F32", {8}, std::vector(8, 0.0F));
  EXPECT_THAT(raw.open().names(), ElementsAre("m.weight"));
  EXPECT_EQ(raw.open().tensor("m.bias")->columns(), 8);
  raw.tensors["m.bias"].bytes.back() = 0x40;
  EXPECT_THAT(raw.open().names(), ElementsAre("m.bias", "m.weight"));
}

// A stored matrix with each row repeated end to end, which repeats the weight's outputs.
RawTensor widened(const RawTensor& matrix, int times) {
  RawTensor wide{matrix.dtype, {matrix.shape[0], matrix.shape[1] * times}, ""};
  const size_t row_bytes = matrix.bytes.size() / matrix.shape[0];
  for (int64_t i = 0; i < matrix.shape[0] * times; ++i)
    wide.bytes += matrix.bytes.substr(i / times * row_bytes, row_bytes);
  return wide;
}

TEST(PackedColumns, ThreadsReadAWideMatrixInPieces) {
  constexpr int kTimes = 131;
  constexpr int64_t kPiece = 100;
  const std::string module = "model.layers.0.self_attn.k_proj";
  for (const char* model : {"awq", "gptq_3bit"}) {
    RawCheckpoint raw = RawCheckpoint::of(model);
    raw.tensors.erase(module + ".bias");
    const std::vector<float> narrow = values_of(raw.open(), module);
    for (const char* part : {".qweight", ".qzeros", ".scales"})
      raw.tensors[module + part] = widened(raw.tensors[module + part], kTimes);
    const Tensor wide = raw.open().tensor(module + ".weight");
    ASSERT_THAT(wide->shape(), ElementsAre(32 * kTimes, 64));
    std::vector<float> values(narrow.size() * kTimes);
    ThreadPool(3).run(wide->rows() / kPiece + 1, [&](int64_t task, int /*thread*/) {
      const Block block{task * kPiece, std::min(kPiece, wide->rows() - task * kPiece), 0, 64};
      wide->read(block, reinterpret_cast<std::byte*>(values.data() + block.row * 64));
    });
    for (int i = 0; i < kTimes; ++i)
      ASSERT_TRUE(std::equal(narrow.begin(), narrow.end(), values.begin() + i * std::ssize(narrow)))
          << model << i;
  }
}

TEST(QuantizationSettings, AreFoundWhereverAToolPutsThem) {
  const auto expect_same = [](const std::string& model, const std::map<std::string, std::string>& files) {
    RawCheckpoint raw = RawCheckpoint::of(model);
    const std::vector<float> values = values_of(raw.open(), "model.layers.0.self_attn.q_proj");
    for (const auto& [name, contents] : files) raw.files[name] = contents;
    EXPECT_EQ(values_of(raw.open(), "model.layers.0.self_attn.q_proj"), values) << model;
  };
  expect_same("modelopt_mixed", {{"config.json", "{}"}});
  expect_same("awq", {{"config.json", "{}"},
                      {"quant_config.json",
                       "\xEF\xBB\xBF{\"w_bit\": 4,\r\n\"q_group_size\": 32, \"version\": \"GEMM\"}"}});
  expect_same("awq", {{"config.json", R"({"text_config": {"quantization_config":
                                          {"quant_method": "awq", "group_size": 32}}})"}});
  expect_same("mlx_moe", {{"config.json", R"({"quantization_config": {"quant_method": "hqq"}, "quantization":
      {"bits": 4, "group_size": 32, "lm_head": true, "model.layers.0.mlp.gate": {"bits": 8}}})"}});
}

std::string declared(std::string_view settings, std::string_view module, int64_t columns = 128) {
  const ConfigFile config = ConfigFile::parse(fmt::format(R"({{"quantization_config": {}}})", settings), "c");
  const std::optional<Encoding> encoding =
      Quantization(config).declared_encoding(module, columns, DType::bf16);
  return encoding ? encoding->name : "float";
}

TEST(DeclaredEncoding, MlxQuantizesAllThatItsGroupsDivide) {
  const char* mlx = R"({"bits": 4, "group_size": 64, "lm_head": false,
      "language_model.model.layers.1.experts.switch_glu.gate_proj": {"bits": 3, "group_size": 32},
      "model.layers.1.mlp.switch_mlp.down_proj": {"bits": 6}})";
  EXPECT_EQ(declared(mlx, "model.embed_tokens"), "q4_g64");
  EXPECT_EQ(declared(mlx, "model.embed_tokens", 96), "float");
  EXPECT_EQ(declared(mlx, "lm_head"), "float");
  EXPECT_EQ(declared(mlx, "model.language_model.layers.0.router.proj"), "q8_g64");
  EXPECT_EQ(declared(mlx, "model.language_model.layers.1.experts.gate_up_proj"), "q3_g32");
  EXPECT_EQ(declared(mlx, "model.layers.1.mlp.experts.down_proj"), "q6_g64");
}

TEST(DeclaredEncoding, Nvfp4HonoursItsIgnoreList) {
  const char* modelopt =
      R"({"quant_algo": "NVFP4", "ignore": ["lm_head", "model.language_model.layers.1.mlp*"]})";
  EXPECT_EQ(declared(modelopt, "model.language_model.layers.1.experts.down_proj"), "nvfp4");
  EXPECT_EQ(declared(modelopt, "model.layers.1.mlp.up_proj"), "float");
  EXPECT_EQ(declared(modelopt, "model.layers.11.mlp.up_proj"), "nvfp4");
  EXPECT_EQ(declared(modelopt, "model.embed_tokens"), "float");
  EXPECT_EQ(declared(modelopt, "lm_head"), "float");
}

TEST(DeclaredEncoding, EachOfThousandsOfExpertsMayHaveAnEntry) {
  std::string layers;
  for (int i = 0; i < 2000; ++i) layers += fmt::format(R"("experts.{}": {{"quant_algo": "FP8"}},)", i);
  const std::string settings = fmt::format(
      R"({{"quant_algo": "MIXED_PRECISION", "quantized_layers": {{{} "last": {{"quant_algo": "NVFP4"}}}}}})",
      layers);
  // The second reading starts to search where the first ended, and must wrap around.
  EXPECT_EQ(declared(settings, "last"), "nvfp4");
  EXPECT_EQ(declared(settings, "experts.0.up_proj"), "fp8");
}

TEST(NameList, MatchesAsPythonsReDoes) {
  const auto matches = [](const std::string& expression) {
    return NameList({"re:" + expression}, NameList::Syntax::patterns).contains("model.layers.12.mlp.gate");
  };
  for (const char* expression :
       {".*gate$", "model", R"(^model\.layers\.\d+\.(self_attn|mlp)\..*)", ".*?[0-2]+.mlp",
        R"((?:\w+\.)*gates?$)", "x|.*[^a-f]ate", "((.*)*)*e$", ".*.*$", ".*gate.*$"}) {
    EXPECT_TRUE(matches(expression)) << expression;
  }
  for (const char* expression : {"gate", ".*mlp$", R"(.*\.\d\.mlp)", ".*[3-9]", "((.*)*)*x", "(model", "[m",
                                 "m\\", "*", ".*gate.", ".*mlp.*model", ".**"})
    EXPECT_FALSE(matches(expression)) << expression;
}

TEST(NameList, FindsAFragmentAnywhere) {
  const NameList list({"model.layers.1.mlp", "self_attn.*_proj"}, NameList::Syntax::fragments);
  EXPECT_TRUE(list.contains("model.language_model.layers.1.mlp.up_proj"));
  EXPECT_TRUE(list.contains("model.layers.2.self_attn.q_proj"));
  EXPECT_FALSE(list.contains("model.layers.11.mlp.up_proj"));
}

TEST(NameList, AllGroupsShareOneLimitOnEndlessExpressions) {
  std::string endless = std::string(200, '(') + ".";
  for (int i = 0; i < 200; ++i) endless += ")*";
  std::string groups;
  for (int i = 0; i < 100; ++i)
    groups += fmt::format(R"("{}": {{"targets": ["re:{}x"], "weights": {{}}}},)", i, endless);
  const std::string settings = fmt::format(R"({{"quant_method": "compressed-tensors", "config_groups": {{{}
      "late": {{"targets": ["re:lm_"], "weights": {{"num_bits": 2}}}},
      "named": {{"targets": ["lm_head"], "weights": {{"num_bits": 4}}}}}}}})",
                                           groups);
  EXPECT_EQ(declared(settings, "lm_head"), "int4_row");
}

}  // namespace
}  // namespace assay::test
