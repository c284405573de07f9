#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "backends/cpu/cpu_backend.hpp"
#include "random_graph.hpp"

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

}  // namespace
}  // namespace assay
