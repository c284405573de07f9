#include <cmath>
#include <cstdlib>

#include "base/error.hpp"
#include "models/decoder.hpp"

namespace {

bool is_finite(const assay::op::RopeTable& table) {
  for (const float frequency : table.frequencies) {
    if (!std::isfinite(frequency)) return false;
  }
  return std::isfinite(table.magnitude);
}

}  // namespace

// A config is refused with an Error, or gives a graph with finite RoPE tables.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace assay;
  try {
    const ModelFiles model{ConfigFile::parse({reinterpret_cast<const char*>(data), size}, "config.json")};
    const DecoderInfo info = describe_decoder(model.config);
    const Graph graph = build_decoder(model, {.context = info.max_context, .page_tokens = 16}).graph;
    for (int id = 0; id < graph.size(); ++id) {
      const Node& node = graph[{id}];
      if (node.is<op::RopeTable>() && !is_finite(node.as<op::RopeTable>())) std::abort();
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
