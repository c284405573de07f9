#include <atomic>
#include <limits>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/reference/reference_backend.hpp"
#include "sketch.hpp"
#include "support/expect.hpp"

namespace assay {
namespace {

using test::refuses;
using testing::ElementsAre;
using Floats = std::vector<float>;
using Integers = std::vector<int32_t>;

// What backend.hpp and ops.hpp promise of every back end.
class Contract : public testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<Backend> backend =
      GetParam() == "cpu" ? make_cpu_backend({.threads = 2}) : make_reference_backend();
  test::Sketch g;
};
INSTANTIATE_TEST_SUITE_P(Programs, Contract, testing::Values("reference", "cpu"),
                         [](const auto& device) { return device.param; });

TEST_P(Contract, AnInputKeepsItsElementsUntilTheyAreWrittenAgain) {
  const Value x = g.rows(2);
  const Value y = g.output(g.add(x, x));
  const auto program = backend->compile(g, {{.tokens = 2}});
  program->write(x, Floats{1, 2, 3, 4});
  program->run({.tokens = 1});
  EXPECT_THAT(program->read(y), ElementsAre(2, 4));
  program->write(x, Floats{5});
  program->run({.tokens = 2});
  EXPECT_THAT(program->read(y), ElementsAre(10, 4, 6, 8));
}

TEST_P(Contract, AProgramOutlivesItsBackEnd) {
  const Value x = g.rows(1);
  const Value y = g.output(g.matmul(x, g.parameter("w", tensor_of(DType::f16, {2, 1}, Floats{2, 3}))));
  const auto program = backend->compile(g, {{.tokens = 1}});
  backend.reset();
  program->write(x, Floats{5});
  program->run({.tokens = 1});
  EXPECT_THAT(program->read(y), ElementsAre(10, 15));
}

TEST_P(Contract, BadCallsAreRefused) {
  const Value x = g.input("x", {DType::f32, Shape(Symbol::tokens, {2})});
  const Value inner = g.add(x, x);
  const Value y = g.output(g.add(inner, x));
  const auto program = backend->compile(g, {{.tokens = 2}});
  EXPECT_TRUE(refuses([&] { program->write(y, Floats{1}); }, {"not an input"}));
  EXPECT_TRUE(refuses([&] { program->write(Value{}, Floats{1}); }, {"not an input"}));
  EXPECT_TRUE(refuses([&] { program->write(x, Integers{1}); }, {"input x is f32", "i32"}));
  EXPECT_TRUE(refuses([&] { program->write(x, Floats(5)); }, {"input x", "room for 4", "5"}));
  EXPECT_TRUE(refuses([&] { program->run({.tokens = 3}); }, {"3 tokens", "capacity of 2"}));
  EXPECT_TRUE(refuses([&] { program->run({.tokens = -1}); }, {"-1 tokens"}));
  EXPECT_TRUE(refuses([&] { program->run({.outputs = 1}); }, {"1 outputs"}));
  program->run({.tokens = 2});
  for (const Value value : {inner, Value{}, Value{99}})
    EXPECT_TRUE(refuses([&] { program->read(value); }, {"not an output"}));
}

TEST_P(Contract, ACapacityThatOverflowsIsRefused) {
  g.mark_output(g.activate(g.rows(1 << 20), Activation::relu));
  EXPECT_TRUE(refuses([&] { backend->compile(g, {{.tokens = int64_t{1} << 50}}); }, {"too large"}));
}

TEST_P(Contract, AnIdOutsideItsTableIsAnError) {
  const Value x = g.rows(4);
  const Value ids = g.integers();
  const Value rows = g.integers(Shape(Symbol::outputs));
  g.mark_output(g.gather(g.weight({10, 4}), ids));
  g.mark_output(g.gather(x, rows));
  const auto program = backend->compile(g, {{.tokens = 8, .outputs = 1}});
  for (const int32_t id : {10, -1}) {
    program->write(ids, Integers{0, id});
    EXPECT_TRUE(refuses([&] { program->run({.tokens = 2}); }, {std::to_string(id), "10"}));
  }
  // A table of tokens ends with the run, not with the capacity.
  program->write(ids, Integers{0, 9, 0});
  program->write(rows, Integers{5});
  EXPECT_TRUE(refuses([&] { program->run({.tokens = 3, .outputs = 1}); }, {"5", "3"}));
}

// Keys are zero, so a query gives the mean of the values that it sees.
class PagedContract : public Contract {
 protected:
  void SetUp() override {
    const Value cache = g.kv_write(keys, values, writes, {.heads = 1, .head_dim = 1});
    mean = g.output(g.paged_attention(q, cache, queries, {1}));
    program = backend->compile(g, {{2, 2, 1}, {3}});
    program->write(keys, Floats{0, 0});
    program->write(q, Floats{0});
    program->write(writes.page_table, Integers{0, 1, 3, -1, 2, 2, 2, 2});
  }

  void write(int32_t sequence, int32_t position, float value = 0) {
    program->write(writes.sequences, Integers{sequence});
    program->write(writes.positions, Integers{position});
    program->write(values, Floats{value});
    program->run({.tokens = 1, .sequences = 1});
  }

  float query(int32_t sequence, int32_t position) {
    program->write(queries.sequences, Integers{sequence});
    program->write(queries.positions, Integers{position});
    program->run({.sequences = 1, .outputs = 1});
    return program->read(mean)[0];
  }

  Value keys = g.rows(1);
  Value values = g.rows(1);
  Value q = g.floats(Shape(Symbol::outputs, {1}));
  Paging writes = g.paging();
  Paging queries = {g.integers(Shape(Symbol::outputs)), g.integers(Shape(Symbol::outputs)),
                    writes.page_table};
  Value mean;
  std::unique_ptr<Program> program;
};
INSTANTIATE_TEST_SUITE_P(Programs, PagedContract, testing::Values("reference", "cpu"),
                         [](const auto& device) { return device.param; });

TEST_P(PagedContract, APlaceOutOfRangeIsAnErrorThatLeavesTheCacheUsable) {
  write(0, 0, 2);
  const int32_t page = backend->page_tokens();
  constexpr int32_t kLargest = std::numeric_limits<int32_t>::max();
  const auto both_refuse = [&](int32_t sequence, int32_t position, const std::string& words) {
    EXPECT_TRUE(refuses([&] { write(sequence, position); }, {words}));
    EXPECT_TRUE(refuses([&] { query(sequence, position); }, {words}));
  };
  both_refuse(1, 0, "sequence 1");  // Within the capacity, but not the run.
  both_refuse(-1, 0, "sequence -1");
  for (const int32_t position : {-1, 4 * page, kLargest})
    both_refuse(0, position, fmt::format("position {}", position));
  both_refuse(0, 2 * page, "page 3");
  EXPECT_TRUE(refuses([&] { write(0, 3 * page); }, {"page -1"}));

  write(0, 1, 4);
  EXPECT_EQ(query(0, 1), 3);
}

TEST_P(PagedContract, AttentionChecksEveryPageThatItReads) {
  program->write(writes.page_table, Integers{7, 1});
  write(0, backend->page_tokens());
  EXPECT_TRUE(refuses([&] { query(0, backend->page_tokens()); }, {"page 7"}));
}

TEST_P(PagedContract, ACopyIsCheckedAndThenStandsAlone) {
  EXPECT_TRUE(refuses([&] { program->copy_page(0, 3, 0); }, {"page 3", "has 3 pages"}));
  EXPECT_TRUE(refuses([&] { program->copy_page(0, 0, -1); }, {"page -1"}));
  EXPECT_TRUE(refuses([&] { program->copy_page(1, 0, 1); }, {"group 1"}));
  write(0, 0, 5);
  program->copy_page(0, 0, 2);
  program->copy_page(0, 2, 2);
  write(0, 0, 6);
  program->write(writes.page_table, Integers{2});
  EXPECT_EQ(query(0, 0), 5);
}

TEST_P(Contract, AnObserverSeesEachLaunchThatHasRowsAndReadsItsOutputs) {
  struct Recorder : Observer {
    void before(const Launch& launch) override {
      events.push_back(fmt::format("before {}", launch.nodes.back().id));
    }
    void after(const Launch& launch, Program& program) override {
      EXPECT_NE(launch.kernel, "");
      events.push_back(fmt::format("gave {}", program.read(launch.outputs.at(0))[0]));
    }
    std::vector<std::string> events;
  };
  const Value x = g.rows(1);
  const Value twice = g.add(x, x);
  g.mark_output(g.multiply(twice, twice));
  const Value none = g.output(g.gather(twice, g.integers(Shape(Symbol::outputs))));
  const auto program = backend->compile(g, {{.tokens = 1, .outputs = 1}});
  program->write(x, Floats{3});
  Recorder recorder;
  program->run({.tokens = 1}, &recorder);
  EXPECT_THAT(recorder.events, ElementsAre("before 1", "gave 6", "before 2", "gave 36"));
  EXPECT_EQ(program->launches().size(), 3);
  EXPECT_TRUE(program->read(none).empty());
}

// Zeros that count how many of them were read.
class CountedTensor final : public TensorSource {
 public:
  CountedTensor() : TensorSource(DType::bf16, {512, 256}) {}
  void read(const Block& block, std::byte* out) const override {
    std::fill_n(out, block.rows * block.columns * 2, std::byte{});
    elements_read += block.rows * block.columns;
  }
  mutable std::atomic<int64_t> elements_read = 0;
};

TEST_P(Contract, ATiedTableIsReadAndHeldOnceAndAnUnusedWeightNever) {
  const auto tied = std::make_shared<CountedTensor>();
  const auto unused = std::make_shared<CountedTensor>();
  const Value table = g.parameter("table", tied);
  const Value x = g.gather(table, g.integers());
  g.matmul(x, g.parameter("unused", unused));
  g.mark_output(g.matmul(x, table));

  const Footprint footprint = backend->footprint(g, {.tokens = 10});
  EXPECT_GE(footprint.weight_bytes, tied->bytes());
  EXPECT_LE(footprint.weight_bytes, tied->bytes() * 103 / 100);
  EXPECT_GE(footprint.arena_bytes, 10 * (1 + 256 + 512) * 4);
  EXPECT_EQ(tied->elements_read, 0);

  const auto program = backend->compile(g, {{.tokens = 10}});
  EXPECT_EQ(tied->elements_read, 512 * 256);
  EXPECT_EQ(unused->elements_read, 0);
}

TEST_P(Contract, APageCostsAllTheLayersOfItsGroup) {
  const Paging at = g.paging();
  Value x = g.rows(128);
  for (const KvLayer layer :
       {KvLayer{0, 2, 64, DType::f16}, {1, 1, 128, DType::f32}, {0, 1, 128, DType::f32}}) {
    x = g.paged_attention(x, g.kv_write(x, x, at, layer), at, {1});
  }
  g.mark_output(x);
  const int64_t elements = 2 * 128 * backend->page_tokens();
  EXPECT_THAT(backend->footprint(g, {1, 1, 1}).page_bytes, ElementsAre(elements * (2 + 4), elements * 4));
}

}  // namespace
}  // namespace assay
