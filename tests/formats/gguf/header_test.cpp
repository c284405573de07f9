#include "formats/gguf/header.hpp"

#include <cmath>

#include "formats/gguf/file_names.hpp"
#include "formats/gguf/sketch.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr uint64_t kHuge = ~uint64_t{0};

testing::AssertionResult is_refused(const std::string& bytes, std::initializer_list<std::string_view> words) {
  const auto open = [&] { model_of(bytes); };
  const testing::AssertionResult names_file = refuses(open, {"m.gguf"});
  return names_file ? refuses(open, words) : names_file;
}

testing::AssertionResult is_refused(const GgufSketch& sketch, std::initializer_list<std::string_view> words) {
  return is_refused(sketch.file(std::string(256, '\0')), words);
}

TEST(GgufHeader, GivesValuesOfEveryType) {
  GgufSketch sketch;
  sketch.raw("u8", 0, "\xFF").raw("i8", 1, "\xFF").raw("u16", 2, "\xFF\xFF").raw("i16", 3, "\xFE\xFF");
  sketch.integer("u32", 1U << 31).raw("i32", 5, bytes_of(-3)).number("f32", 0.6F).raw("bool", 7, "\1");
  sketch.raw("u64", 10, bytes_of(uint64_t{1} << 40)).raw("i64", 11, bytes_of<int64_t>(-4));
  sketch.raw("f64", 12, bytes_of(0.1)).text("text", "é").texts("texts", {"a", "", "bc"});
  sketch.numbers<int32_t>("list", {1, -2}).raw("huge", 10, bytes_of(kHuge)).number("nan", NAN);
  const GgufModel model = model_of(sketch.file());
  const gguf::Metadata& keys = model.metadata();

  std::vector<int64_t> integers;
  for (const char* key : {"u8", "i8", "u16", "i16", "u32", "i32", "bool", "u64", "i64"})
    integers.push_back(keys.integer(key));
  EXPECT_THAT(integers, ElementsAre(255, -1, 65535, -2, 1LL << 31, -3, 1, 1LL << 40, -4));
  EXPECT_EQ(keys.number("f32"), 0.6);
  EXPECT_EQ(keys.number("f64"), 0.1);
  EXPECT_EQ(keys.string("text"), "é");
  EXPECT_THAT(keys.strings("texts"), ElementsAre("a", "", "bc"));
  EXPECT_THAT(keys.integers("list"), ElementsAre(1, -2));
  EXPECT_EQ(keys.integer("absent", 7), 7);

  EXPECT_TRUE(refuses([&] { keys.integer("absent"); }, {"m.gguf: absent", "no value"}));
  EXPECT_TRUE(refuses([&] { keys.integer("text"); }, {"type string", "an integer"}));
  EXPECT_TRUE(refuses([&] { keys.integer("list"); }, {"an array of type i32"}));
  EXPECT_TRUE(refuses([&] { keys.integer("huge"); }, {"below 2^63"}));
  EXPECT_TRUE(refuses([&] { keys.number("nan"); }, {"not finite"}));
  EXPECT_TRUE(refuses([&] { keys.strings("list"); }, {"a string"}));
}

TEST(GgufHeader, FindsTheDataAtAnyAlignmentAndHeaderLength) {
  for (const uint32_t alignment : {16, 32, 64}) {
    for (size_t length = 0; length <= 64; ++length) {
      GgufSketch sketch;
      sketch.text("pad", std::string(length, 'x')).tensor("a", {1}).tensor("b", {1}, 0, alignment);
      if (alignment != 32) sketch.integer("general.alignment", alignment);
      const std::string data = bytes_of(1.5F).append(alignment - 4, '\0') + bytes_of(2.5F);
      const GgufModel model = model_of(sketch.file(data, alignment));
      ASSERT_THAT(model.tensors().at("a").open()->read_floats(), ElementsAre(1.5F));
      ASSERT_THAT(model.tensors().at("b").open()->read_floats(), ElementsAre(2.5F));
    }
  }
}

TEST(GgufHeader, ReadsALargeVocabularyInAFewPieces) {
  GgufSketch sketch;
  const auto file = std::make_shared<MemoryFile>(
      sketch.texts("tokens", std::vector<std::string>(262144, "token")).integer("last", 7).file());
  const GgufModel model = model_of(file);
  EXPECT_EQ(model.metadata().count("tokens"), 262144);
  EXPECT_EQ(model.metadata().integer("last"), 7);
  EXPECT_LT(file->reads, 10);
}

TEST(GgufHeader, RefusesOtherFiles) {
  EXPECT_TRUE(is_refused("", {"truncated"}));
  EXPECT_TRUE(is_refused("version https://git-lfs.github.com/spec/v1\n", {"git lfs pull"}));
  EXPECT_TRUE(is_refused("<!DOCTYPE html>", {"<!DO", "starts with"}));
  EXPECT_TRUE(is_refused("GGUF" + bytes_of(1), {"version 1"}));
  EXPECT_TRUE(is_refused("GGUF" + bytes_of(3 << 24), {"big-endian"}));
}

TEST(GgufHeader, RefusesEveryTruncation) {
  const std::string whole = GgufSketch().texts("a", {"b", "c"}).tensor("t", {2}).file("12345678");
  EXPECT_EQ(model_of(whole).tensors().size(), 1);
  for (size_t length = 0; length < whole.size(); ++length)
    EXPECT_TRUE(is_refused(whole.substr(0, length), {})) << length;
}

TEST(GgufHeader, RefusesCountsBeyondTheFile) {
  for (const uint64_t count : {uint64_t{1000}, uint64_t{1} << 61, kHuge}) {
    GgufSketch tensors;
    tensors.tensor_count = count;
    EXPECT_TRUE(is_refused(tensors, {"tensors, more than a file"}));
    GgufSketch keys;
    keys.key_count = count;
    EXPECT_TRUE(is_refused(keys, {"keys, more than a file"}));
    EXPECT_TRUE(is_refused(GgufSketch().raw("k", 8, bytes_of(count)), {"k: ", "bytes in a string"}));
    EXPECT_TRUE(is_refused(GgufSketch().array("k", 10, count, ""), {"k: ", "items"}));
    EXPECT_TRUE(is_refused(GgufSketch().array("k", 8, 1, bytes_of(count)), {"k: ", "bytes in a string"}));
  }
}

TEST(GgufHeader, RefusesMalformedKeys) {
  EXPECT_TRUE(is_refused(GgufSketch().integer("k", 1).integer("k", 1), {"k: ", "a second key"}));
  EXPECT_TRUE(is_refused(GgufSketch().integer(std::string(2000, 'k'), 1), {"key 1", "limit of 1024"}));
  EXPECT_TRUE(is_refused(GgufSketch().raw("k", 13, ""), {"k: ", "value type 13"}));
  EXPECT_TRUE(is_refused(GgufSketch().array("k", 9, 1, ""), {"k: ", "array of arrays"}));
  for (const uint32_t alignment : {0, 24})
    EXPECT_TRUE(is_refused(GgufSketch().integer("general.alignment", alignment), {"power of two"}));
}

TEST(GgufHeader, RefusesMalformedTensorsByName) {
  for (const uint64_t offset : {uint64_t{256}, uint64_t{1} << 63, kHuge >> 1, kHuge - 31})
    EXPECT_TRUE(is_refused(GgufSketch().tensor("t", {8}, 0, offset), {"t: ", "past the end"}));
  EXPECT_TRUE(is_refused(GgufSketch().tensor("t", {1, 65}), {"t: ", "past the end"}));
  EXPECT_TRUE(is_refused(GgufSketch().tensor("t", {8}, 0, 4), {"t: ", "alignment"}));
  EXPECT_TRUE(is_refused(GgufSketch().tensor("t", {1ULL << 32, 1ULL << 32}), {"t: ", "a dimension"}));
  EXPECT_TRUE(is_refused(GgufSketch().tensor("t", {0, 4}), {"t: ", "a dimension of 0"}));
  EXPECT_TRUE(is_refused(GgufSketch().tensor("t", {1, 1, 1, 1, 1}), {"t: ", "rank of 5"}));
  EXPECT_TRUE(is_refused(GgufSketch().tensor("t", {32, 8}, 12), {"t: ", "Q4_K has blocks of 256"}));
  EXPECT_TRUE(is_refused(GgufSketch().tensor("t", {1}).tensor("t", {1}, 0, 32), {"a second tensor"}));
  EXPECT_TRUE(is_refused(GgufSketch().tensor("a", {9}).tensor("t", {1}, 0, 32), {"t: ", "overlaps"}));
  EXPECT_TRUE(is_refused(GgufSketch().tensor("a", {1}).tensor("t", {1}), {"t: ", "another tensor"}));
}

TEST(GgufSplits, MustBeWholeAndStartWithTheFirst) {
  const TempFolder folder;
  const auto write = [&](const char* name, uint32_t number, const char* tensor, uint32_t tensors = 2) {
    GgufSketch sketch;
    sketch.integer("split.no", number).integer("split.count", 2).integer("split.tensors.count", tensors);
    return folder.write(name, sketch.tensor(tensor, {1}).file("1234")).string();
  };
  const auto fails = [](const std::string& path, std::initializer_list<std::string_view> words) {
    return refuses([&] { return GgufModel(path); }, words);
  };
  constexpr const char* kFirst = "m-00001-of-00002.gguf";
  constexpr const char* kSecond = "m-00002-of-00002.gguf";
  const std::string first = write(kFirst, 0, "a");
  EXPECT_TRUE(fails(first, {kSecond, "No such file"}));
  EXPECT_TRUE(fails(write(kSecond, 1, "b"), {"Give the first split"}));
  EXPECT_EQ(GgufModel(first).tensors().size(), 2);
  EXPECT_TRUE(fails(write("renamed.gguf", 0, "a"), {"split.count", "name implies 1"}));
  EXPECT_TRUE(fails(write(kFirst, 0, "a", 3), {"split.tensors.count", "hold 2"}));
  EXPECT_TRUE(fails(write(kFirst, 0, "b"), {kSecond, "b: ", "earlier split"}));
}

TEST(GgufNames, ATagPicksWholeWordsAtTheEnd) {
  const std::vector<std::string> files = {"README.md",
                                          "m-BF16.gguf",
                                          "m-F16.gguf",
                                          "m.Q4_K_M.gguf",
                                          "m-IQ4_K_M.gguf",
                                          "mmproj-F16.gguf",
                                          "._m-F16.gguf",
                                          "Q8_0/m-Q8_0-00001-of-00002.gguf",
                                          "Q8_0/m-Q8_0-00002-of-00002.gguf"};
  EXPECT_EQ(gguf::matching_files(files, "").size(), 5);
  EXPECT_THAT(gguf::matching_files(files, "f16"), ElementsAre("m-F16.gguf"));
  EXPECT_THAT(gguf::matching_files(files, "Q4_K_M"), ElementsAre("m.Q4_K_M.gguf"));
  EXPECT_THAT(gguf::matching_files(files, "Q8_0"), ElementsAre("Q8_0/m-Q8_0-00001-of-00002.gguf"));
  EXPECT_THAT(gguf::matching_files(files, "m-BF16.gguf"), ElementsAre("m-BF16.gguf"));
  EXPECT_THAT(gguf::matching_files(files, "Q4_K"), IsEmpty());
}

}  // namespace
}  // namespace assay::test
