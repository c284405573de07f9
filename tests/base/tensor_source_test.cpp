#include "base/tensor_source.hpp"

#include <algorithm>
#include <numeric>

#include "base/tensor_views.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

using test::refuses;
using testing::ElementsAre;

// Elements 0, 1, 2 and so on.
Tensor counting(DType dtype, std::vector<int64_t> shape) {
  std::vector<float> values(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  std::iota(values.begin(), values.end(), 0.0F);
  return tensor_of(dtype, std::move(shape), values);
}

std::vector<float> read_block(const Tensor& tensor, const Block& block) {
  std::vector<float> values(block.rows * block.columns);
  std::vector<std::byte> stored(values.size() * size_of(tensor->dtype()));
  tensor->read(block, stored.data());
  widen(tensor->dtype(), stored.data(), values);
  return values;
}

TEST(Tensors, AreReadAsRowsOfTheirLastDimension) {
  const Tensor tensor = counting(DType::f16, {2, 3, 4});
  EXPECT_EQ(tensor->rows(), 6);
  EXPECT_EQ(tensor->bytes(), 48);
  EXPECT_THAT(read_block(tensor, {.row = 2, .rows = 2, .column = 1, .columns = 2}),
              ElementsAre(9, 10, 13, 14));
}

TEST(Tensors, ASliceTakesRowsOfAMatrixOrElementsOfAVector) {
  const Tensor rows = sliced(counting(DType::bf16, {4, 2}), 1, 2);
  EXPECT_THAT(rows->shape(), ElementsAre(2, 2));
  EXPECT_THAT(rows->read_floats(), ElementsAre(2, 3, 4, 5));
  EXPECT_THAT(sliced(counting(DType::f32, {6}), 4, 2)->read_floats(), ElementsAre(4, 5));
}

TEST(Tensors, ASliceOfAStackTakesRowsOfEachMatrix) {
  const Tensor view = sliced(counting(DType::f16, {2, 3, 2}), 1, 2);
  EXPECT_THAT(view->shape(), ElementsAre(2, 2, 2));
  EXPECT_THAT(view->read_floats(), ElementsAre(2, 3, 4, 5, 8, 9, 10, 11));
}

TEST(Tensors, JoinedRowsServeBlocksAcrossTheirRuns) {
  const Tensor matrix = counting(DType::bf16, {4, 3});
  const Tensor view = joined_rows({5, 3}, {{matrix, 2, 2}, {matrix, 4, 0}, {matrix, 0, 3}});
  EXPECT_EQ(view->dtype(), DType::bf16);
  EXPECT_THAT(read_block(view, {.row = 1, .rows = 3, .column = 1, .columns = 2}),
              ElementsAre(10, 11, 1, 2, 4, 5));
}

TEST(Tensors, AStackAddsAFirstDimension) {
  const Tensor row = counting(DType::f32, {2});
  const Tensor view = stacked({row, shifted(row, 5), row});
  EXPECT_THAT(view->shape(), ElementsAre(3, 2));
  EXPECT_THAT(view->read_floats(), ElementsAre(0, 1, 5, 6, 0, 1));
}

// Gemma's norms add 1 to a gain, and the sum is no bf16 value.
TEST(Tensors, AShiftAddsInF32) {
  const Tensor view = shifted(tensor_of(DType::bf16, {3}, std::vector{5.0F, 0x1p-20F, -2.0F}), 1);
  EXPECT_EQ(view->dtype(), DType::f32);
  EXPECT_THAT(read_block(view, {.rows = 1, .column = 1, .columns = 2}), ElementsAre(1 + 0x1p-20F, -1));
}

TEST(Tensors, BadJoinsAreRefused) {
  const Tensor matrix = counting(DType::f32, {4, 2});
  EXPECT_TRUE(refuses([&] { joined_rows({1, 2}, {}); }, {"no tensors"}));
  EXPECT_TRUE(refuses([&] { joined_rows({2, 2}, {{matrix, 3, 2}}); }, {"2 rows", "row 3", "4 x 2"}));
  EXPECT_TRUE(refuses([&] { joined_rows({2, 2}, {{matrix, 1, INT64_MAX}}); }, {"row 1", "4 x 2"}));
  EXPECT_TRUE(refuses([&] { joined_rows({2, 3}, {{matrix, 0, 2}}); }, {"rows of 3", "4 x 2"}));
  EXPECT_TRUE(refuses([&] { joined_rows({3, 2}, {{matrix, 0, 2}}); }, {"3 rows", "given 2"}));
  EXPECT_TRUE(refuses([&] { stacked({}); }, {"no tensors"}));
  EXPECT_TRUE(refuses([&] { stacked({matrix, counting(DType::f32, {3, 2})}); }, {"different shapes"}));
  EXPECT_TRUE(refuses([&] { stacked({matrix, counting(DType::f16, {4, 2})}); }, {"f16", "f32"}));
}

TEST(Tensors, ATransposeServesAnyBlock) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Tensor view = transposed(counting(dtype, {21, 5}));
    EXPECT_THAT(view->shape(), ElementsAre(5, 21));
    std::vector<float> expected;
    for (int row = 1; row < 4; ++row) {
      for (int column = 2; column < 21; ++column) expected.push_back(static_cast<float>(column * 5 + row));
    }
    EXPECT_EQ(read_block(view, {.row = 1, .rows = 3, .column = 2, .columns = 19}), expected);
  }
}

// GPT-2 stores its queries, keys and values side by side and transposed.
TEST(Tensors, ViewsNest) {
  EXPECT_THAT(sliced(transposed(counting(DType::f32, {2, 6})), 2, 2)->read_floats(), ElementsAre(2, 8, 3, 9));
}

TEST(Tensors, BadViewsAndContentsAreRefused) {
  const Tensor matrix = counting(DType::f32, {4, 2});
  EXPECT_TRUE(refuses([&] { sliced(matrix, 3, 2); }, {"cannot take 2 entries from entry 3"}));
  EXPECT_TRUE(refuses([&] { sliced(matrix, -1, 2); }, {"entry -1"}));
  EXPECT_TRUE(refuses([&] { sliced(counting(DType::f32, {2, 2, 2, 2}), 0, 1); }, {"rank 4"}));
  EXPECT_TRUE(refuses([&] { sliced(counting(DType::f32, {5, 2, 2}), 1, 2); }, {"2 entries from entry 1"}));
  EXPECT_TRUE(refuses([&] { sliced(matrix, 1, INT64_MAX); }, {"from entry 1"}));
  EXPECT_TRUE(refuses([&] { transposed(counting(DType::f32, {4})); }, {"transpose", "rank 1"}));
  EXPECT_TRUE(
      refuses([&] { tensor_of(DType::f32, {3}, std::vector<float>(2)); }, {"3 elements", "2 values"}));
}

TEST(Tensors, RandomOnesFillTheirRangeAndDependOnlyOnSeedAndPlace) {
  const Tensor tensor = random_tensor(DType::f32, {50, 40}, {.seed = 7, .center = 3, .radius = 2});
  const std::vector<float> all = tensor->read_floats();
  EXPECT_THAT(std::ranges::min(all), testing::FloatNear(1.05F, 0.05F));
  EXPECT_THAT(std::ranges::max(all), testing::FloatNear(4.95F, 0.05F));
  EXPECT_THAT(read_block(tensor, {.row = 9, .rows = 2, .column = 5, .columns = 1}),
              ElementsAre(all[365], all[405]));
  EXPECT_NE(random_tensor(DType::f32, {50, 40}, {.seed = 8, .center = 3, .radius = 2})->read_floats(), all);
}

}  // namespace
}  // namespace assay
