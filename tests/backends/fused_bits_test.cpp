#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "backends/cpu/cpu_backend.hpp"
#include "base/coded_tensor.hpp"
#include "base/known_encodings.hpp"
#include "random_graph.hpp"
#include "sketch.hpp"

namespace assay {
namespace {

using test::RandomGraph;

std::vector<std::vector<uint32_t>> output_bits(const RandomGraph& random, Backend& backend, int64_t tokens) {
  const std::unique_ptr<Program> program = backend.compile(random.graph, RandomGraph::capacity());
  random.feed(*program);
  program->run({.tokens = tokens, .sequences = 1});
  std::vector<std::vector<uint32_t>> bits;
  for (const Value output : random.graph.outputs()) bits.push_back(test::bits_of(program->read(output)));
  return bits;
}

TEST(CpuFusion, ChangesNoBitOfARandomGraph) {
  for (const std::string& isa : cpu_targets()) {
    const std::unique_ptr<Backend> fused = make_cpu_backend({.isa = isa});
    const std::unique_ptr<Backend> unfused = make_cpu_backend({.isa = isa, .fusions = {}});
    EXPECT_TRUE(rc::check(isa, [&] {
      const auto seed = *rc::gen::noShrink(rc::gen::arbitrary<uint64_t>());
      RandomGraph random(seed, *rc::gen::inRange(1, 80));
      random.graph.mark_output(random.last);
      const int64_t tokens = *rc::gen::inRange<int64_t>(1, RandomGraph::kMostTokens + 1);
      const bool same_bits = output_bits(random, *fused, tokens) == output_bits(random, *unfused, tokens);
      RC_ASSERT(same_bits);
    }));
  }
}

// One row, a tile of rows and several tiles each take their own way through the kernels.
void expect_rows_to_stand_alone(Backend& backend, const Encoding& encoding, DType rounding) {
  constexpr int64_t kRows = 27;
  constexpr int64_t kDepth = 512;
  test::Sketch g;
  const Value x = g.rows(kDepth);
  const Value ids = g.top_k(g.slice(x, 0, 3), 2);
  const Value rounded = g.round(g.norm(x, kDepth), rounding);
  const Value hidden =
      g.matmul(rounded, g.parameter("weight", random_coded_tensor(encoding, {19, kDepth}, 1, 1)));
  const Value experts = g.parameter("experts", random_coded_tensor(encoding, {3, 5, kDepth}, 2, 1));
  const Value mixed = g.mix(g.expert_matmul(g.round(x, rounding), experts, ids), g.pick(x, ids));
  const Value y = g.output(g.concat(hidden, mixed));
  const std::unique_ptr<Program> program = backend.compile(g, {{.tokens = kRows}});

  const std::vector<float> rows = random_tensor(DType::f32, {kRows, kDepth}, {})->read_floats();
  const auto bits_in_batches_of = [&](int64_t count) {
    std::vector<uint32_t> bits;
    for (int64_t first = 0; first < kRows; first += count) {
      program->write(x, std::span(rows).subspan(first * kDepth, count * kDepth));
      program->run({.tokens = count});
      for (const uint32_t element : test::bits_of(program->read(y))) bits.push_back(element);
    }
    return bits;
  };
  for (const int64_t count : {1, 3}) {
    EXPECT_EQ(bits_in_batches_of(count), bits_in_batches_of(kRows))
        << encoding.name << ", " << name_of(rounding);
  }
}

TEST(CpuBatching, ChangesNoBitOfQuantizedMatmulsAndExperts) {
  std::vector<Encoding> all = encodings::gguf_blocks();
  all.insert(all.end(), {encodings::affine(4, 64, DType::bf16), encodings::zero_point(4, 128, DType::f16),
                         encodings::nvfp4(encodings::TensorScale::divides), encodings::mxfp8()});
  for (const std::string& isa : cpu_targets()) {
    const std::unique_ptr<Backend> backend = make_cpu_backend({.isa = isa});
    for (const Encoding& encoding : all) {
      for (const DType rounding : {DType::f32, DType::q8})
        expect_rows_to_stand_alone(*backend, encoding, rounding);
    }
  }
}

}  // namespace
}  // namespace assay
