#include "formats/checkpoint.hpp"

#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay {
namespace {

namespace fs = std::filesystem;
using test::refuses;
using testing::ElementsAre;
using Words = std::initializer_list<std::string_view>;

std::string safetensors(std::string_view header, std::string_view data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(header).append(data);
}

std::string entry(std::string_view name, std::string_view shape, std::string_view offsets,
                  std::string_view dtype = "U8") {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype, shape,
                     offsets);
}

testing::AssertionResult refuses_file(std::string_view contents, Words words,
                                      std::string_view name = "model.safetensors") {
  const test::TempFolder folder;
  folder.write(name, contents);
  return refuses([&] { Checkpoint::open(folder.path()); }, words);
}

testing::AssertionResult refuses_entries(const std::string& entries, size_t data_bytes, Words words) {
  return refuses_file(safetensors("{" + entries + "}", std::string(data_bytes, 'x')), words);
}

void expect_the_matrices(const Checkpoint& checkpoint) {
  for (const auto& [name, type] :
       {std::pair{"f32", DType::f32}, {"f16", DType::f16}, {"bf16", DType::bf16}}) {
    const Tensor tensor = checkpoint.tensor(name);
    EXPECT_EQ(tensor->dtype(), type);
    EXPECT_THAT(tensor->shape(), ElementsAre(3, 4));
    EXPECT_EQ(tensor->read_floats(),
              (std::vector<float>{-1, -.75, -.5, -.25, 0, .25, .5, .75, 1, 1.25, 1.5, 1.75}));
  }
}

TEST(Checkpoint, ReadsWhatTheSafetensorsLibraryWrote) {
  const Checkpoint checkpoint = Checkpoint::open(test::fixture("safetensors/single"));
  expect_the_matrices(checkpoint);
  EXPECT_EQ(checkpoint.names().size(), 18U);
  EXPECT_THAT(checkpoint.tensor("scalar")->read_floats(), ElementsAre(2.5F));
  EXPECT_TRUE(checkpoint.tensor("empty")->read_floats().empty());
}

TEST(Checkpoint, ReadsShards) {
  const Checkpoint checkpoint = Checkpoint::open(test::fixture("safetensors/sharded"));
  expect_the_matrices(checkpoint);
  EXPECT_THAT(checkpoint.names(), ElementsAre("bf16", "f16", "f32"));
  EXPECT_EQ(checkpoint.file_of("bf16").filename(), "model-00002-of-00002.safetensors");
  EXPECT_EQ(checkpoint.file_of("absent").filename(), "model.safetensors.index.json");
}

TEST(Checkpoint, ATensorOutlivesItsCheckpointAndReadsAnyBlock) {
  const Tensor tensor = Checkpoint::open(test::fixture("safetensors/single")).tensor("f32");
  std::vector<float> values(4);
  tensor->read({.row = 1, .rows = 2, .column = 1, .columns = 2}, reinterpret_cast<std::byte*>(values.data()));
  EXPECT_EQ(values, (std::vector<float>{.25, .5, 1.25, 1.5}));
  tensor->read({.row = 2, .rows = 1, .columns = 4}, reinterpret_cast<std::byte*>(values.data()));
  EXPECT_EQ(values, (std::vector<float>{1, 1.25, 1.5, 1.75}));
}

TEST(Checkpoint, RefusesAnAbsentOrUnreadableTensorByName) {
  const Checkpoint checkpoint = Checkpoint::open(test::fixture("safetensors/single"));
  EXPECT_TRUE(checkpoint.contains("int8"));
  EXPECT_FALSE(checkpoint.contains("lm_head"));
  EXPECT_TRUE(refuses([&] { checkpoint.tensor("int8"); }, {"int8", "I8", "not supported"}));
  EXPECT_TRUE(
      refuses([&] { checkpoint.tensor("lm_head"); }, {"model.safetensors: lm_head: found no such tensor"}));
}

TEST(Safetensors, AcceptsOddOffsetsPaddingAndUnknownFields) {
  const test::TempFolder folder;
  const std::string header =
      R"({"__metadata__":null,"w":{"x":[{"shape":-1}],"dtype":"BF16","shape":[1],"data_offsets":[1,3]},)" +
      entry("mask", "1", "0,1") + "}";
  for (const char* padding : {"", " "}) {
    folder.write("model.safetensors", safetensors(header + padding, "\x01\xC0\x3F"));
    EXPECT_THAT(Checkpoint::open(folder.path()).tensor("w")->read_floats(), ElementsAre(1.5F));
  }
}

TEST(Safetensors, DataMustBeTiledExactly) {
  const std::string a = entry("a", "4", "0,4") + ",";
  EXPECT_TRUE(refuses_entries(a + entry("b", "4", "6,10"), 10, {"b: found a gap of 2 bytes"}));
  EXPECT_TRUE(refuses_entries(a + entry("b", "4", "2,6"), 6, {"b: found data that overlaps a"}));
  EXPECT_TRUE(refuses_entries(a + entry("b", "4", "4,8"), 11, {"3 bytes after the last tensor"}));
  EXPECT_TRUE(refuses_entries(a + entry("b", "4", "4,8"), 7, {"b: found a truncated file", "7 of the 8"}));
}

TEST(Safetensors, SizesAreCheckedForEveryType) {
  EXPECT_TRUE(
      refuses_entries(entry("a", "2,2", "0,4", "I16"), 4, {"a: found 4 bytes", "I16 [2, 2] takes 8"}));
  EXPECT_TRUE(refuses_entries(entry("a", "3", "0,1", "F4"), 1, {"takes 1.5"}));
  EXPECT_TRUE(refuses_entries(entry("a", "4", "0,4", "Q9"), 4, {"unknown dtype Q9"}));
  EXPECT_TRUE(refuses_entries(entry("a", "4294967296,4294967296", "0,0"), 0, {"a: the shape", "overflows"}));
  EXPECT_TRUE(refuses_entries(entry("a", "4294967296,4294967296,0", "0,0"), 0, {"overflows"}));
  for (const char* size : {"-1", "1.0", "9223372036854775808"}) {
    EXPECT_TRUE(refuses_entries(entry("a", size, "0,1"), 1, {size, "in shape, where a size is needed"}));
  }
  for (const char* offsets : {"4,0", "0", "0,4,8"}) {
    EXPECT_TRUE(refuses_entries(entry("a", "4", offsets), 4, {"not a range"}));
  }
}

TEST(Safetensors, RefusesAMalformedHeader) {
  EXPECT_TRUE(refuses_entries(entry("a", "1", "0,1") + "," + entry("a", "1", "1,2"), 2,
                              {"a: found a duplicate key"}));
  EXPECT_TRUE(refuses_entries(R"("a":{"dtype":"U8","dtype":"I8"})", 0, {"duplicate key, dtype"}));
  EXPECT_TRUE(refuses_entries(R"("__metadata__":{},"__metadata__":{})", 0, {"duplicate key"}));
  EXPECT_TRUE(refuses_entries(R"("__metadata__":{"step":3})", 0, {"__metadata__", "a string is needed"}));
  EXPECT_TRUE(refuses_entries(R"("a":{"dtype":"U8","data_offsets":[0,0]})", 0, {"a: found no shape"}));
  EXPECT_TRUE(refuses_entries(R"("a":[])", 0, {"a list where an object is needed"}));
  EXPECT_TRUE(refuses_entries(R"("a":{"x":)" + std::string(1000, '['), 0, {"nested deeper"}));
  EXPECT_TRUE(refuses_entries("\"a\"", 0, {"not valid JSON"}));
  EXPECT_TRUE(refuses_file(safetensors("[]", ""), {"header: found a list"}));
  EXPECT_TRUE(refuses_file(safetensors(std::string("{}\0x", 4), ""), {"zero byte"}));
  EXPECT_TRUE(refuses_file(std::string(16, '\xFF'), {"over the limit of 100000000"}));
}

TEST(Safetensors, ANameCannotPutEscapesInAMessage) {
  EXPECT_TRUE(refuses_entries(R"("\u001b[2J":1)", 0, {"\uFFFD[2J"}));
}

TEST(Safetensors, AFileCutAnywhereIsCalledTruncated) {
  const std::string whole = safetensors("{" + entry("a", "4", "0,4") + "}", "1234");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(refuses_file(whole.substr(0, size), {"model.safetensors", "truncated"})) << size;
  }
}

TEST(Safetensors, AFileThatShrinksAfterOpeningIsAnError) {
  const test::TempFolder folder;
  const fs::path file =
      folder.write("model.safetensors", safetensors("{" + entry("a", "1", "0,4", "F32") + "}", "1234"));
  const Tensor tensor = Checkpoint::open(folder.path()).tensor("a");
  fs::resize_file(file, fs::file_size(file) - 1);
  EXPECT_TRUE(refuses([&] { tensor->read_floats(); }, {"truncated"}));
}

TEST(Safetensors, SaysWhatStandsInPlaceOfTheWeights) {
  EXPECT_TRUE(refuses_file("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", {"git lfs pull"}));
  EXPECT_TRUE(refuses_file("\n<!DOCTYPE html><html></html>", {"HTML page"}));
  EXPECT_TRUE(refuses_file("GGUF\3 and the rest", {"GGUF"}));
  EXPECT_TRUE(refuses_file("PK\3\4 and the rest", {"PyTorch"}));
}

TEST(Checkpoint, SaysWhatAFolderHasInPlaceOfSafetensors) {
  EXPECT_TRUE(refuses_file("", {"pytorch_model.bin", "save_pretrained"}, "pytorch_model.bin"));
  EXPECT_TRUE(refuses_file("", {"only GGUF files (q4.gguf)"}, "q4.gguf"));
  EXPECT_TRUE(refuses_file("", {"only part-1.safetensors", "need their index"}, "part-1.safetensors"));
  EXPECT_TRUE(refuses_file("", {"neither model.safetensors nor"}, "README.md"));
  EXPECT_TRUE(
      refuses([] { Checkpoint::open(test::fixture("safetensors/absent")); }, {"cannot read the folder"}));
}

TEST(Checkpoint, RefusesAnIndexThatContradictsItsShards) {
  const test::TempFolder folder;
  folder.write("one.safetensors", safetensors("{" + entry("a", "1", "0,1") + "}", "x"));
  const auto refuses_map = [&](std::string_view map, Words words) {
    folder.write("model.safetensors.index.json", fmt::format(R"({{"weight_map": {{{}}}}})", map));
    return refuses([&] { Checkpoint::open(folder.path()); }, words);
  };
  EXPECT_TRUE(refuses_map(R"("b": "two.safetensors")", {"the shard two.safetensors is missing"}));
  EXPECT_TRUE(
      refuses_map(R"("b": "one.safetensors")", {"one.safetensors: b: found no such tensor, although"}));
  EXPECT_TRUE(refuses_map(R"("b": 1)", {"b: found a JSON number"}));
  EXPECT_TRUE(refuses_map("", {"weight_map"}));
  for (const std::string& shard :
       {std::string("../x"), std::string("a/../../x"), (folder.path() / "one.safetensors").string()}) {
    EXPECT_TRUE(refuses_map(fmt::format(R"("a": "{}")", shard), {shard, "leads out of the folder"}));
  }
}

}  // namespace
}  // namespace assay
