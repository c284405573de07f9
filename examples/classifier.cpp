// Builds a small graph, compiles it once, and runs it on batches of two sizes.

#include <array>
#include <assay/assay.hpp>
#include <exception>
#include <iostream>
#include <vector>

namespace {

using namespace assay::compute;

// Says which way each point (x, y) lies from the origin.
void classify_points() {
  constexpr std::array<const char*, 4> kNames = {"east", "north", "west", "south"};

  Graph graph;
  const Value points = graph.input("points", {kTokens, 2});
  const Value directions = graph.parameter("directions", {4, 2}, Format::bf16);
  const Value best = graph.argmax(graph.activate(graph.matmul(points, directions), Activation::relu));

  Session session(Device("cpu"), graph, {best}, {.max_tokens = 8});
  session.set_parameter(directions, std::vector<float>{1, 0, 0, 1, -1, 0, 0, -1});
  std::cout << graph.describe() << '\n' << session.describe() << '\n';

  for (const std::vector<float>& batch : {std::vector<float>{3, 1, 1, 2}, {-5, 1, 0, -2, 4, -3}}) {
    session.set_input(points, batch);
    session.run();
    std::cout << batch.size() / 2 << " points:";
    for (const int32_t direction : session.integers(best)) std::cout << ' ' << kNames[direction];
    std::cout << '\n';
  }
}

}  // namespace

int main() {
  try {
    classify_points();
  } catch (const std::exception& error) {  // All that assay throws is an assay::Error.
    std::cerr << error.what() << '\n';
    return 1;
  }
}
