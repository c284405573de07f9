#include "base/known_encodings.hpp"
#include "base/tensor_views.hpp"
#include "formats/gguf/sketch.hpp"
#include "formats/safetensors.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay::test {
namespace {

using testing::ElementsAre;

constexpr uint32_t kQ80 = 8;

std::vector<uint32_t> bits_of(const Tensor& tensor) {
  std::vector<uint32_t> bits;
  for (const float value : tensor->read_floats()) bits.push_back(std::bit_cast<uint32_t>(value));
  return bits;
}

// A Q8_0 block whose weights are all `value`.
std::string block_of(char value, float scale = 1) {
  return bytes_of(float_to_f16(scale)) + std::string(32, value);
}

TEST(GgufTensor, EveryTypeGivesTheBitsOfTheGgufPackage) {
  const GgufModel file(fixture("gguf/blocks.gguf").string());
  const SafetensorsFile expected(fixture("gguf/blocks.safetensors"));
  std::vector<std::string> names = {"f32", "f16", "bf16"};
  for (const Encoding& encoding : encodings::gguf_blocks()) names.push_back(encoding.name);
  for (const std::string& name : names) {
    SCOPED_TRACE(name);
    const gguf::StoredTensor& stored = file.tensors().at(name);
    const Tensor tensor = stored.open();
    EXPECT_EQ(tensor->format_name(), name);
    EXPECT_EQ(tensor->shape(), expected.tensor(name)->shape());
    EXPECT_EQ(tensor->bytes(), stored.entry.bytes);
    EXPECT_EQ(bits_of(tensor), bits_of(expected.tensor(name)));
    EXPECT_EQ(bits_of(sliced(tensor, 1, 1)), bits_of(sliced(expected.tensor(name), 1, 1)));
    EXPECT_EQ(bits_of(transposed(tensor)), bits_of(transposed(expected.tensor(name))));
  }
}

TEST(GgufTensor, OtherTypesAreRefusedByName) {
  GgufSketch sketch;
  sketch.tensor("small", {256, 1}, 16).tensor("new", {1}, 999, 96);
  const GgufModel model = model_of(sketch.file(std::string(128, '\0')));
  EXPECT_TRUE(refuses([&] { model.tensors().at("small").open(); }, {"m.gguf: small", "IQ2_XXS", "Q4_K"}));
  EXPECT_TRUE(refuses([&] { model.tensors().at("new").open(); }, {"m.gguf: new", "id 999"}));
}

TEST(GgufTensor, AScaleThatIsNotFiniteIsAnError) {
  const GgufModel model = model_of(GgufSketch().tensor("t", {32, 1}, kQ80).file(block_of(1, 1e9F)));
  EXPECT_TRUE(refuses([&] { model.tensors().at("t").open()->read_floats(); }, {"m.gguf: t", "not finite"}));
}

TEST(GgufTensor, AQuantizedVectorIsReadAsFloats) {
  const GgufModel model = model_of(GgufSketch().tensor("t", {32}, kQ80).file(block_of(-3, 0.5F)));
  const Tensor vector = model.tensors().at("t").open();
  EXPECT_EQ(vector->encoding(), nullptr);
  EXPECT_EQ(vector->read_floats(), std::vector(32, -1.5F));
}

TEST(GgufTensor, AnyRunOfInterleavedRowsTakesOneRead) {
  const std::vector<float> order = {0, 2, 4, 1, 3, 5, 6, 8, 10, 7, 9, 11};
  std::string data;
  for (char row = 0; row < 12; ++row) data += block_of(row);
  const auto file = std::make_shared<MemoryFile>(GgufSketch().tensor("t", {32, 12}, kQ80).file(data));
  const gguf::StoredTensor stored = model_of(file).tensors().at("t");
  const Tensor tensor = stored.open(/*heads=*/2);
  for (int first = 0; first < 12; ++first) {
    for (int count = 1; first + count <= 12; ++count) {
      std::vector<float> column(count);
      file->reads = 0;
      tensor->read({.row = first, .rows = count, .column = 5, .columns = 1},
                   reinterpret_cast<std::byte*>(column.data()));
      ASSERT_THAT(column, testing::ElementsAreArray(&order[first], count));
      ASSERT_EQ(file->reads, 1);
    }
  }
  EXPECT_TRUE(refuses([&] { stored.open(/*heads=*/4); }, {"m.gguf: t", "12 rows", "4 heads"}));
}

TEST(GgufTensor, FusedExpertsComeApartAndStayPacked) {
  GgufSketch sketch;
  sketch.text("general.architecture", "gemma4").tensor("blk.0.ffn_gate_up_exps.weight", {32, 2, 2}, kQ80);
  const Checkpoint checkpoint =
      model_of(sketch.file(block_of(1) + block_of(2) + block_of(3) + block_of(4))).checkpoint();
  const Tensor gate = checkpoint.tensor("model.layers.0.experts.switch_glu.gate_proj.weight");
  const Tensor up = checkpoint.tensor("model.layers.0.experts.switch_glu.up_proj.weight");
  EXPECT_THAT(up->shape(), ElementsAre(2, 1, 32));
  EXPECT_EQ(up->format_name(), "q8_0");
  EXPECT_THAT((std::array{gate->read_floats()[0], up->read_floats()[0], gate->read_floats()[32],
                          up->read_floats()[32]}),
              ElementsAre(1, 2, 3, 4));
}

TEST(GgufTensor, AMatrixOfGpt2StaysPacked) {
  GgufSketch sketch;
  sketch.text("general.architecture", "gpt2").tensor("blk.0.ffn_up.weight", {32, 2}, kQ80);
  const Tensor matrix =
      model_of(sketch.file(block_of(1) + block_of(2))).checkpoint().tensor("h.0.mlp.c_fc.weight");
  EXPECT_THAT(matrix->shape(), ElementsAre(32, 2));
  EXPECT_EQ(transposed(matrix)->format_name(), "q8_0");
}

}  // namespace
}  // namespace assay::test
