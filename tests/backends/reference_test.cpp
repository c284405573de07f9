#include <cmath>

#include "backends/reference/reference_backend.hpp"
#include "sketch.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::IsNan;
using Floats = std::vector<float>;
using Integers = std::vector<int32_t>;

// The oracle's own answers, against values worked out by hand or by PyTorch.
class Reference : public testing::Test {
 protected:
  Value given(std::vector<int64_t> shape, const Floats& elements) {
    return g.parameter(std::to_string(g.size()), tensor_of(DType::f32, std::move(shape), elements));
  }
  Value given_integers(std::vector<int64_t> shape, const Integers& elements) {
    const Value input = g.integers(Shape(std::move(shape)));
    integers[input] = elements;
    return input;
  }

  Floats result(Value output) {
    g.mark_output(output);
    const auto program = make_reference_backend(2)->compile(g, {.pages = {4}});
    for (const auto& [input, elements] : integers) program->write(input, elements);
    program->run({});
    return {program->read(output).begin(), program->read(output).end()};
  }

  test::Sketch g;
  std::map<Value, Integers> integers;
};

auto is_near(const Floats& expected) { return testing::Pointwise(FloatNear(1e-6F), expected); }

TEST_F(Reference, SumsInDoublePrecision) {
  EXPECT_THAT(result(g.matmul(given({3}, {1e8F, 1, -1e8F}), given({2, 3}, {1, 1, 1, 0, 2, 0}))),
              ElementsAre(1, 2));
}

TEST_F(Reference, ActivatesAsPyTorchDoes) {
  const Value x = given({3}, {-2, 0.5F, 1});
  EXPECT_THAT(result(g.activate(x, Activation::relu)), ElementsAre(0, 0.5F, 1));
  EXPECT_THAT(result(g.activate(x, Activation::silu)), is_near({-0.2384058F, 0.3112297F, 0.7310586F}));
  EXPECT_THAT(result(g.activate(x, Activation::gelu_erf)), is_near({-0.0455003F, 0.3457312F, 0.8413447F}));
  EXPECT_THAT(result(g.activate(x, Activation::gelu_tanh)), is_near({-0.0454023F, 0.3457140F, 0.8411920F}));
}

TEST_F(Reference, NormalizesAsPyTorchDoes) {
  const Value x = given({4}, {1, 2, -3, 6});
  EXPECT_THAT(result(g.rms_norm(x, given({2}, {1, 2}), 0.25F)),
              is_near({0.6030227F, 2.4120908F, -0.6289709F, 2.5158836F}));
  EXPECT_THAT(result(g.layer_norm(x, given({4}, {1, 2, 1, 2}), given({4}, {0, 0, 1, 1}), 0.25F)),
              is_near({-0.1543033F, 0.3086067F, -0.3887301F, 3.7774603F}));
}

// Heads of 512 with a quarter of the lanes turning at a base of 1e6, as in Gemma 4.
TEST_F(Reference, TurnsBothLayoutsOfPartialRope) {
  const auto turn_lane_one = [&](int distance) {
    Floats x(512);
    x[1] = 1;
    x[511] = 7;
    op::RopeTable table;
    for (int i = 0; i < 64; ++i)
      table.frequencies.push_back(static_cast<float>(std::pow(1e6, -1.0 * i / distance)));
    const Floats y =
        result(g.rope(given({1, 512}, x), g.rope_table(given_integers({1}, {1}), table), {512, distance}));
    return Floats{y[1], y[1 + distance], y[511]};
  };
  EXPECT_THAT(turn_lane_one(64), is_near({0.692504F, 0.721414F, 7}));
  EXPECT_THAT(turn_lane_one(256), is_near({0.583744F, 0.811937F, 7}));
}

TEST_F(Reference, AttendsWithinTheWindowToTheHeadOfItsGroup) {
  const Paging at{given_integers({3}, {0, 1, 2}), given_integers({3}, {0, 0, 0}),
                  given_integers({1, 2}, {3, 1})};
  const Value cache = g.kv_write(given({3, 2}, {0, 0, 1, 0, 2, 0}), given({3, 2}, {4, 10, 8, 20, 0, 40}), at,
                                 {.heads = 2, .head_dim = 1});
  // With a query of 1, each key of the first head weighs three times the one before.
  const Value q = given({3, 4}, {1, 0, 1, 1, 1, 0, 1, 1, 1, 0, 1, 1});
  EXPECT_THAT(result(g.paged_attention(q, cache, at, {std::log(3.0F), 2})),
              is_near({4, 4, 10, 10, 7, 6, 15, 15, 2, 4, 30, 30}));
}

TEST_F(Reference, RoundsAQ8CacheHeadByHead) {
  const Paging at{given_integers({1}, {0}), given_integers({1}, {0}), given_integers({1, 1}, {0})};
  const Value x = given({1, 4}, {508, 3, 63.5F, 3});
  const Value cache = g.kv_write(x, x, at, {.heads = 2, .head_dim = 2, .dtype = DType::q8});
  EXPECT_THAT(result(g.paged_attention(x, cache, at, {1})), ElementsAre(508, 4, 63.5F, 3));
}

TEST_F(Reference, RanksNanFirstAndGivesTiesToTheLowerColumn) {
  const Value order = g.top_k(given({1, 7}, {-0.0F, -NAN, 0, INFINITY, -INFINITY, NAN, -0.0F}), 7);
  EXPECT_THAT(result(g.pick(given({7}, {0, 1, 2, 3, 4, 5, 6}), order)), ElementsAre(1, 5, 3, 0, 2, 6, 4));
}

TEST_F(Reference, GivesNoWeightToMinusInfinityOrToAMaskedKey) {
  EXPECT_THAT(result(g.softmax(given({3}, {1000, -INFINITY, 1000}))), ElementsAre(0.5F, 0, 0.5F));
  const Value x = given({2, 1}, {NAN, 3});
  EXPECT_THAT(result(g.attention(given({2, 1}, {1, 1}), x, x, given_integers({2}, {0, 1}), {1, 1, true})),
              ElementsAre(0, 3));
}

TEST_F(Reference, FetchesRowsOfAnyType) {
  const Tensor table = tensor_of(DType::bf16, {3, 2}, Floats{1, 2, 3, 4, 5, 6});
  EXPECT_THAT(result(g.fetch_rows("table", table, given_integers({3}, {2, 0, 2}))),
              ElementsAre(5, 6, 1, 2, 5, 6));
}

TEST_F(Reference, ShowsAReadOfAnUnwrittenSlotAsNan) {
  const Paging at{given_integers({3}, {0, 1, 2}), given_integers({3}, {0, 1, 2}),
                  given_integers({3, 2}, {0, 0, 1, 0, 2, 3})};
  const Value x = given({3, 1}, {1, 2, 3});
  const Value cache = g.kv_write(x, x, at, {.heads = 1, .head_dim = 1});
  EXPECT_THAT(result(g.paged_attention(x, cache, at, {1})), ElementsAre(1, IsNan(), IsNan()));
}

TEST_F(Reference, HoldsOnlyTheActivationsThatAreStillNeeded) {
  Value x = g.rows(16);
  for (int i = 0; i < 10; ++i) x = g.activate(x, Activation::relu);
  g.mark_output(x);
  EXPECT_EQ(make_reference_backend()->footprint(g, {.tokens = 100}).arena_bytes, 3 * 100 * 16 * 4);
}

TEST_F(Reference, RefusesEmptyPages) {
  EXPECT_TRUE(test::refuses([] { make_reference_backend(0); }, {"KV page", "not 0"}));
}

}  // namespace
}  // namespace assay
