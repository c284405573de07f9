#include "formats/quantized/writer.hpp"

#include <csignal>

#include "base/coded_tensor.hpp"
#include "base/input_file.hpp"
#include "base/known_encodings.hpp"
#include "formats/checkpoint.hpp"
#include "formats/config_file.hpp"
#include "formats/folder.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay::test {
namespace {

namespace fs = std::filesystem;
using encodings::TensorScale;
using testing::UnorderedElementsAre;
using Tensors = std::vector<NamedTensor>;

Tensor coded(const Encoding& encoding, std::vector<int64_t> shape = {5, 128}) {
  return random_coded_tensor(encoding, std::move(shape), 7, 0.5F);
}

// Random NVFP4 gives each row a tensor scale of its own, which no file can hold.
class UniformNvfp4 final : public CodedTensor {
 public:
  UniformNvfp4(const std::vector<int64_t>& dims, TensorScale scale)
      : CodedTensor(encodings::nvfp4(scale), dims, {}), random_(coded(*encoding(), dims)) {}

 private:
  void unpack(int64_t first_row, CodedRows& out) const override {
    random_->read_coded(first_row, out.rows, out);
    out.outer_scales.assign(out.rows, 3000.5F);
  }

  Tensor random_;
};

Tensor uniform_nvfp4(const std::vector<int64_t>& shape, TensorScale scale = TensorScale::divides) {
  return std::make_shared<UniformNvfp4>(shape, scale);
}

bool have_same_contents(const TensorSource& a, const TensorSource& b) {
  if (a.shape() != b.shape() || !a.has_format_of(b)) return false;
  if (a.encoding() == nullptr) return a.read_floats() == b.read_floats();
  CodedRows x;
  CodedRows y;
  a.read_coded(0, a.rows(), x);
  b.read_coded(0, b.rows(), y);
  return x.codes == y.codes && x.scales == y.scales && x.offsets == y.offsets &&
         x.outer_scales == y.outer_scales;
}

class CheckpointWriter : public testing::Test {
 protected:
  CheckpointWriter() {
    root_.write("in/config.json", R"({"model_type": "llama", "quantization_config": {"quant_method": "awq"},
                                     "text_config": {"quantization": {"bits": 3}}})");
  }

  bool write(const Tensors& tensors) { return write_checkpoint(tensors, options_, pool_); }

  void expect_round_trip(const Tensors& tensors) {
    ASSERT_TRUE(write(tensors));
    const Checkpoint checkpoint = Checkpoint::open(options_.destination);
    EXPECT_EQ(checkpoint.names().size(), tensors.size());
    for (const auto& [name, tensor] : tensors)
      EXPECT_TRUE(have_same_contents(*checkpoint.tensor(name), *tensor)) << name;
  }

  testing::AssertionResult refuses_and_leaves_nothing(const Tensors& tensors, std::string_view words) {
    testing::AssertionResult result = refuses([&] { write(tensors); }, {words});
    EXPECT_THAT(files_in(root_.path()), UnorderedElementsAre("in"));
    return result;
  }

  ConfigFile written_config() const { return ConfigFile::read(options_.destination / "config.json"); }

  TempFolder root_;
  WriteOptions options_{.source = root_.path() / "in", .destination = root_.path() / "out"};
  ThreadPool pool_{2};
  Tensors small_{{"a.weight", coded(encodings::affine(4, 64, DType::bf16))},
                 {"b.weight", coded(encodings::affine(4, 64, DType::bf16))}};
};

TEST_F(CheckpointWriter, MlxComesBackAsItWas) {
  Tensors tensors = small_;
  for (const int bits : {2, 3, 5, 6, 8})
    tensors.push_back({fmt::format("q{}.weight", bits), coded(encodings::affine(bits, 32, DType::f16))});
  tensors.insert(tensors.end(),
                 {{"experts.weight", coded(encodings::affine(4, 128, DType::f32), {3, 5, 256})},
                  {"mxfp4.weight", coded(encodings::mxfp4())},
                  {"mxfp8.weight", coded(encodings::mxfp8())},
                  {"nvfp4.weight", coded(encodings::nvfp4(TensorScale::none))},
                  {"a.bias", random_tensor(DType::bf16, {5}, {})},
                  {"scalar", random_tensor(DType::f32, {}, {})},
                  {"empty", random_tensor(DType::f16, {3, 0}, {})}});
  expect_round_trip(tensors);
  EXPECT_EQ(written_config().section("quantization").integer("group_size"), 64);
  EXPECT_FALSE(written_config().section("quantization").has("a"));
}

TEST_F(CheckpointWriter, Nvfp4AndFp8ComeBackAsTheyWere) {
  expect_round_trip({{"a.weight", uniform_nvfp4({5, 48})},
                     {"b.weight", coded(encodings::fp8(Encoding::kWholeRow, DType::f32), {5, 37})},
                     {"c.weight", coded(encodings::fp8(64, DType::bf16))},
                     {"d.weight", random_tensor(DType::f16, {3, 7}, {})}});
  EXPECT_EQ(written_config().section("quantization_config").string("format"), "mixed-precision");
}

TEST_F(CheckpointWriter, ATensorScaleThatMultipliesCallsForModelOpt) {
  Tensors tensors = {{"a.weight", uniform_nvfp4({5, 48}, TensorScale::multiplies)},
                     {"b.weight", random_tensor(DType::f16, {3, 7}, {})}};
  expect_round_trip(tensors);
  EXPECT_THAT(written_config().section("quantization_config").strings("ignore"),
              UnorderedElementsAre("b", "lm_head"));
  options_.destination += "2";
  tensors.insert(tensors.begin(), {"c.weight", coded(encodings::fp8(Encoding::kWholeRow, DType::f32))});
  expect_round_trip(tensors);
  EXPECT_EQ(written_config().section("quantization_config").string("quant_algo"), "MIXED_PRECISION");
}

TEST_F(CheckpointWriter, LargeTensorsGoInPiecesAndShardsWithProgress) {
  std::vector<std::pair<int64_t, int64_t>> reports;
  options_.progress = [&](int64_t done, int64_t total) { reports.emplace_back(done, total); };
  options_.shard_bytes = 1000;
  expect_round_trip({{"a.weight", uniform_nvfp4({1030, 1024})},
                     {"b.weight", random_tensor(DType::bf16, {1030, 1024}, {})},
                     {"c.weight", uniform_nvfp4({1, 16})},
                     {"d.weight", uniform_nvfp4({1, 16})}});
  EXPECT_TRUE(has_entry(options_.destination / "model-00003-of-00003.safetensors"));
  const int64_t first = 1030 * (512 + 64) + 4;
  const int64_t total = first + 1030 * 2048 + 2 * 13;
  EXPECT_EQ(reports, (decltype(reports){{first, total}, {total - 26, total}, {total, total}}));
}

TEST_F(CheckpointWriter, CopiesTheModelsFilesButNotItsWeightsOrTheirSettings) {
  for (const char* name :
       {"tokenizer.json", "LICENSE", "additional_chat_templates/tools.jinja", "model.safetensors",
        "model.safetensors.index.json", "hf_quant_config.json", "pytorch_model.bin"}) {
    root_.write(fmt::format("in/{}", name), name);
  }
  fs::create_symlink("tokenizer.json", options_.source / "vocab.json");
  expect_round_trip({{"a.weight", random_tensor(DType::f32, {2, 2}, {})}});
  EXPECT_THAT(files_in(options_.destination),
              UnorderedElementsAre("config.json", "model.safetensors", "tokenizer.json", "vocab.json",
                                   "LICENSE", "additional_chat_templates"));
  EXPECT_TRUE(has_entry(options_.destination / "additional_chat_templates/tools.jinja"));
  EXPECT_FALSE(fs::is_symlink(options_.destination / "vocab.json"));
  EXPECT_EQ(read_file(options_.destination / "vocab.json", 100), "tokenizer.json");
  EXPECT_THAT(written_config().keys(), UnorderedElementsAre("model_type", "text_config"));
  EXPECT_FALSE(written_config().section("text_config").has("quantization"));
}

TEST_F(CheckpointWriter, FillsAnEmptyFolderAndLeavesAnotherRunsAlone) {
  fs::create_directory(options_.destination);
  root_.write("out.0.tmp/part", "x");
  options_.destination /= "";
  expect_round_trip(small_);
  EXPECT_THAT(files_in(root_.path()), UnorderedElementsAre("in", "out", "out.0.tmp"));
}

TEST_F(CheckpointWriter, NeverWritesOverFiles) {
  fs::create_directory_symlink("in", root_.path() / "link");
  root_.write("full/notes", "mine");
  for (const auto& [name, words] : {std::pair{"in", "own folder"},
                                    {"link", "own folder"},
                                    {"in/.", "own folder"},
                                    {"full", "not an empty folder"},
                                    {"full/notes", "not an empty folder"},
                                    {"absent/out", "No such file"}}) {
    options_.destination = root_.path() / name;
    EXPECT_TRUE(refuses([&] { write(small_); }, {name, words}));
  }
  options_.destination = root_.path() / "late";
  options_.progress = [&](int64_t, int64_t) { root_.write("late/notes", "mine"); };
  EXPECT_TRUE(refuses([&] { write(small_); }, {"cannot write", "late"}));
  EXPECT_THAT(files_in(root_.path()), UnorderedElementsAre("in", "link", "full", "late"));
  EXPECT_THAT(files_in(root_.path() / "late"), UnorderedElementsAre("notes"));
  EXPECT_THAT(files_in(options_.source), UnorderedElementsAre("config.json"));
}

TEST_F(CheckpointWriter, CtrlCLeavesNothing) {
  int reports = 0;
  options_.shard_bytes = 1;
  options_.progress = [&](int64_t, int64_t) { reports += std::raise(SIGINT) == 0 ? 1 : 0; };
  EXPECT_FALSE(write(small_));
  EXPECT_EQ(reports, 1);
  EXPECT_THAT(files_in(root_.path()), UnorderedElementsAre("in"));
}

TEST_F(CheckpointWriter, RefusesWhatNoDialectHolds) {
  const auto refuses_one = [&](const std::string& name, Tensor tensor, std::string_view words) {
    return refuses_and_leaves_nothing({{name, std::move(tensor)}}, words);
  };
  const Tensor affine = small_[0].tensor;
  EXPECT_TRUE(refuses_one("a.weight", coded(*encodings::gguf_block("q4_0")), "a.weight as q4_0"));
  EXPECT_TRUE(refuses_one("a", affine, "ends in .weight"));
  EXPECT_TRUE(refuses_one("a.weight", coded(encodings::mxfp4(), {2, 48}), "do not divide a row of 48"));
  EXPECT_TRUE(refuses_one("a.weight", uniform_nvfp4({2, 2, 16}), "each matrix of a stack"));
  EXPECT_TRUE(
      refuses_one("a.weight", coded(encodings::nvfp4(TensorScale::divides)), "different tensor scales"));
  EXPECT_TRUE(refuses_one("a.input_order", random_tensor(DType::f32, {4}, {}), "reordered columns"));
  EXPECT_TRUE(
      refuses_and_leaves_nothing({small_[0], {"b.weight", uniform_nvfp4({1, 16})}}, "no dialect has both"));
  EXPECT_TRUE(refuses_and_leaves_nothing({small_[0], small_[0]}, "two tensors named a.weight"));
}

}  // namespace
}  // namespace assay::test
