#include "base/encoding.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/coded_tensor.hpp"
#include "base/known_encodings.hpp"
#include "base/small_floats.hpp"
#include "base/tensor_views.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

using encodings::TensorScale;
using test::refuses;
using testing::ElementsAre;
using Floats = std::vector<float>;

Encoding block(std::string_view name) { return *encodings::gguf_block(name); }

// One row, in which every code is `code`.
CodedRows row_of(int64_t columns, uint8_t code, CodedRows fields) {
  fields.rows = 1;
  fields.columns = columns;
  fields.codes.assign(columns, code);
  return fields;
}

// The first weight of each group.
Floats decoded(const Encoding& encoding, const CodedRows& row) {
  Floats all(row.columns);
  decode_row(encoding, row, 0, all.data());
  Floats firsts;
  for (int64_t i = 0; i < row.columns; i += encoding.group_length(row.columns)) firsts.push_back(all[i]);
  EXPECT_EQ(all.back(), firsts.back());
  return firsts;
}

TEST(Encodings, CountTheBytesThatTheirFilesHold) {
  EXPECT_EQ(encodings::affine(3, 64, DType::bf16).row_bytes(128), 48 + 2 * (2 + 2));
  EXPECT_EQ(encodings::affine(8, 32, DType::f32).row_bytes(32), 32 + 4 + 4);
  EXPECT_EQ(encodings::zero_point(4, 128, DType::f16).row_bytes(136), 68 + 2 * 2 + 1);
  EXPECT_EQ(encodings::zero_point(4, Encoding::kWholeRow, DType::f16).row_bytes(1000), 500 + 2 + 1);
  EXPECT_EQ(encodings::nvfp4(TensorScale::none).row_bytes(48), 24 + 3);
  EXPECT_EQ(encodings::nvfp4(TensorScale::divides).row_bytes(48), 24 + 3 + 4);
  EXPECT_EQ(encodings::mxfp8().row_bytes(64), 64 + 2);
  EXPECT_EQ(encodings::fp8(128, DType::f32).row_bytes(129), 129 + 2 * 4);
}

TEST(Encodings, DecodeIntegerCodes) {
  EXPECT_THAT(decoded(block("q4_0"), row_of(64, 3, {.scales = {2, -0.5F}})), ElementsAre(-10, 2.5F));
  EXPECT_THAT(decoded(block("q8_0"), row_of(32, 0, {.scales = {2}})), ElementsAre(-256));
  EXPECT_THAT(decoded(encodings::affine(6, 32, DType::f16),
                      row_of(64, 63, {.scales = {2, 1}, .offsets = {-6, 0.5F}})),
              ElementsAre(120, 63.5F));
  EXPECT_THAT(
      decoded(encodings::zero_point(4, 32, DType::f16), row_of(40, 5, {.scales = {2, 3}, .offsets = {8, 1}})),
      ElementsAre(-6, 12));
}

TEST(Encodings, DecodeCodesThatAreNotIntegers) {
  EXPECT_THAT(decoded(block("iq4_nl"), row_of(32, 1, {.scales = {0.5F}})), ElementsAre(-52));
  EXPECT_THAT(decoded(encodings::mxfp4(), row_of(64, 0xB, {.scales = {4, 0.25F}})), ElementsAre(-6, -0.375F));
  EXPECT_THAT(decoded(encodings::fp8(Encoding::kWholeRow, DType::f32), row_of(301, 0xC4, {.scales = {5}})),
              ElementsAre(-15));
}

TEST(Encodings, ApplyEachOuterScaleToItsOwnSpan) {
  const CodedRows nvfp4 = row_of(32, 7, {.scales = {8, 2}, .outer_scales = {4}});
  EXPECT_THAT(decoded(encodings::nvfp4(TensorScale::multiplies), nvfp4), ElementsAre(192, 48));
  EXPECT_THAT(decoded(encodings::nvfp4(TensorScale::divides), nvfp4), ElementsAre(12, 3));

  const Floats q4_k = decoded(block("q4_k"), row_of(512, 3,
                                                    {.scales = Floats(16, 5),
                                                     .offsets = Floats(16, 7),
                                                     .outer_scales = {2, 4},
                                                     .outer_offsets = {-1, -3}}));
  EXPECT_THAT(Floats(q4_k.begin() + 7, q4_k.begin() + 9), ElementsAre(2 * 5 * 3 - 7, 4 * 5 * 3 - 3 * 7));
}

// 3 * (1 + 2^-23) needs 25 bits.
TEST(Encodings, AddTheOffsetWithoutRoundingFirst) {
  EXPECT_THAT(decoded(encodings::affine(2, 32, DType::f32),
                      row_of(32, 3, {.scales = {0x1.000002p0F}, .offsets = {-3}})),
              ElementsAre(3 * 0x1p-23F));
}

class GivenRow final : public CodedTensor {
 public:
  GivenRow(Encoding coding, CodedRows row)
      : CodedTensor(std::move(coding), {1, row.columns}, {"model.safetensors", "lm_head.weight"}),
        row_(std::move(row)) {}

 private:
  void unpack(int64_t /*first_row*/, CodedRows& out) const override { out = row_; }

  CodedRows row_;
};

TEST(CodedTensors, RefuseNumbersThatAreNotFiniteByName) {
  const auto is_damaged = [](const Encoding& encoding, uint8_t code, const CodedRows& fields,
                             std::string_view found) {
    return refuses([&] { GivenRow(encoding, row_of(16, code, fields)).read_floats(); },
                   {"model.safetensors", "lm_head.weight", found, "again"});
  };
  const Encoding nvfp4 = encodings::nvfp4(TensorScale::divides);
  for (const float bad : {std::numeric_limits<float>::quiet_NaN(), -std::numeric_limits<float>::infinity()}) {
    EXPECT_TRUE(is_damaged(block("q4_0"), 0, {.scales = {bad}}, "a scale that is not finite"));
    EXPECT_TRUE(
        is_damaged(block("q4_1"), 0, {.scales = {1}, .offsets = {bad}}, "an offset that is not finite"));
    EXPECT_TRUE(is_damaged(nvfp4, 0, {.scales = {1}, .outer_scales = {bad}}, "a scale that is not finite"));
    EXPECT_TRUE(is_damaged(block("q4_k"), 0,
                           {.scales = {1}, .offsets = {1}, .outer_scales = {1}, .outer_offsets = {bad}},
                           "an offset that is not finite"));
  }
  EXPECT_TRUE(is_damaged(nvfp4, 0, {.scales = {1}, .outer_scales = {0}}, "a global scale of zero"));
  for (const uint8_t nan : {0x7F, 0xFF})
    EXPECT_TRUE(is_damaged(encodings::mxfp8(), nan, {.scales = {1}}, "FP8 weight"));
  EXPECT_EQ(GivenRow(block("q8_0"), row_of(32, 0xFF, {.scales = {1}})).read_floats()[0], 127);
}

std::vector<Encoding> one_of_each_kind() {
  std::vector<Encoding> all = encodings::gguf_blocks();
  all.insert(
      all.end(),
      {encodings::affine(3, 64, DType::bf16), encodings::zero_point(4, Encoding::kWholeRow, DType::f16),
       encodings::nvfp4(TensorScale::none), encodings::nvfp4(TensorScale::multiplies),
       encodings::nvfp4(TensorScale::divides), encodings::mxfp8(), encodings::fp8(128, DType::f32)});
  return all;
}

bool holds(ScaleType type, float x) {
  const auto is_whole_in = [&](float first, float last) {
    return x == std::trunc(x) && x >= first && x <= last;
  };
  if (type == ScaleType::u4) return is_whole_in(0, 15);
  if (type == ScaleType::u6) return is_whole_in(0, 63);
  if (type == ScaleType::i6) return is_whole_in(-32, 31);
  if (type == ScaleType::i8) return is_whole_in(-128, 127);
  if (type == ScaleType::e4m3) return x == e4m3_to_float(float_to_e4m3(x));
  if (type == ScaleType::e8m0) return x == e8m0_to_float(float_to_e8m0(x));
  return type == ScaleType::f32 || x == round_to(type == ScaleType::f16 ? DType::f16 : DType::bf16, x);
}

TEST(CodedTensors, RandomOnesUseEveryCodeAndOnlyScalesThatTheirTypesHold) {
  for (const Encoding& encoding : one_of_each_kind()) {
    SCOPED_TRACE(encoding.name);
    const Tensor tensor = random_coded_tensor(encoding, {12, 512}, 1, 0.5F);
    CodedRows coded;
    tensor->read_coded(0, 12, coded);
    const std::set<uint8_t> codes(coded.codes.begin(), coded.codes.end());
    EXPECT_EQ(codes.size(), encoding.kind == CodeKind::e4m3 ? 254 : 1 << encoding.bits);
    EXPECT_LT(*codes.rbegin(), 1 << encoding.bits);
    const auto all_hold = [](ScaleType type, const Floats& values) {
      return std::ranges::all_of(values, [&](float x) { return holds(type, x); });
    };
    EXPECT_TRUE(all_hold(encoding.scale, coded.scales));
    EXPECT_TRUE(
        all_hold(encoding.offset == OffsetKind::zero_point ? ScaleType::u4 : encoding.scale, coded.offsets));
    EXPECT_TRUE(all_hold(encoding.outer, coded.outer_scales) &&
                all_hold(encoding.outer, coded.outer_offsets));

    const Floats values = tensor->read_floats();
    EXPECT_THAT(std::ranges::max(values), testing::FloatNear(0.45F, 0.2F));
    EXPECT_THAT(std::ranges::min(values), testing::FloatNear(-0.45F, 0.2F));
    EXPECT_NE(random_coded_tensor(encoding, {12, 512}, 2, 0.5F)->read_floats(), values);
  }
}

TEST(CodedTensors, ServeAnyBlockAsFloatsAndCountTheirStoredBytes) {
  const Tensor tensor = random_coded_tensor(block("q4_1"), {2, 40, 64}, 1, 1);
  EXPECT_EQ(tensor->dtype(), DType::f32);
  EXPECT_EQ(tensor->format_name(), "q4_1");
  EXPECT_EQ(tensor->bytes(), 80 * 2 * 20);
  const Floats all = tensor->read_floats();
  Floats part(size_t{70} * 3);
  tensor->read({.row = 5, .rows = 70, .column = 31, .columns = 3}, reinterpret_cast<std::byte*>(part.data()));
  for (size_t i = 0; i < part.size(); ++i) ASSERT_EQ(part[i], all[(5 + i / 3) * 64 + 31 + i % 3]) << i;
}

// What rows [first, first + count) stand for, by way of their codes.
Floats through_codes(const Tensor& tensor, int64_t first, int64_t count) {
  CodedRows coded;
  tensor->read_coded(first, count, coded);
  Floats values(count * tensor->columns());
  for (int64_t row = 0; row < count; ++row)
    decode_row(*tensor->encoding(), coded, row, &values[row * tensor->columns()]);
  return values;
}

TEST(CodedViews, ThatChooseRowsKeepEachRowsCodesAndScales) {
  constexpr int64_t kWidth = 512;
  for (const Encoding& encoding : one_of_each_kind()) {
    SCOPED_TRACE(encoding.name);
    const Tensor a = random_coded_tensor(encoding, {4, kWidth}, 1, 1);
    const Tensor b = random_coded_tensor(encoding, {4, kWidth}, 2, 4);
    Floats expected;
    for (const Tensor& part : {a, b}) {
      const Floats all = part->read_floats();
      expected.insert(expected.end(), all.begin() + kWidth, all.begin() + 3 * kWidth);
    }
    for (const Tensor& view :
         {sliced(stacked({a, b}), 1, 2), joined_rows({4, kWidth}, {{a, 1, 2}, {b, 0, 0}, {b, 1, 2}})}) {
      ASSERT_TRUE(view->has_format_of(*a));
      EXPECT_EQ(view->bytes(), a->bytes());
      EXPECT_EQ(view->read_floats(), expected);
      EXPECT_EQ(through_codes(view, 0, 4), expected);
      EXPECT_EQ(through_codes(view, 1, 2), Floats(expected.begin() + kWidth, expected.end() - kWidth));
      EXPECT_EQ(through_codes(view, 3, 1), Floats(expected.end() - kWidth, expected.end()));
    }
  }
}

TEST(CodedViews, ThatChangeRowsGivePlainFloats) {
  const Tensor coded = random_coded_tensor(block("q4_0"), {3, 32}, 1, 1);
  const Floats values = coded->read_floats();
  const Tensor turned = transposed(coded);
  const Tensor raised = shifted(coded, 1);
  EXPECT_EQ(turned->read_floats()[7 * 3 + 2], values[2 * 32 + 7]);
  EXPECT_EQ(raised->read_floats()[40], values[40] + 1);
  for (const Tensor& view : {turned, raised, sliced(raised, 0, 1)}) {
    EXPECT_EQ(view->encoding(), nullptr);
    CodedRows out;
    EXPECT_TRUE(refuses([&] { view->read_coded(0, 1, out); }, {"f32 has no codes"}));
  }
}

TEST(CodedViews, JoinOnlyOneFormat) {
  const auto tensor = [](const Encoding& encoding) { return random_coded_tensor(encoding, {2, 32}, 1, 1); };
  const Tensor q4_0 = tensor(block("q4_0"));
  EXPECT_TRUE(refuses([&] { stacked({q4_0, tensor(block("q5_0"))}); }, {"q5_0", "q4_0"}));
  EXPECT_TRUE(refuses([&] { stacked({q4_0, random_tensor(DType::f32, {2, 32}, {})}); }, {"f32", "q4_0"}));
  EXPECT_TRUE(refuses(
      [&] {
        stacked({tensor(encodings::nvfp4(TensorScale::multiplies)),
                 tensor(encodings::nvfp4(TensorScale::divides))});
      },
      {"cannot join", "nvfp4"}));
}

}  // namespace
}  // namespace assay
