#pragma once

#include <span>

#include "suites/problem.hpp"

// Guards against timing a wrong kernel. Errors of a few roundings are for the conformance suite to find.
namespace assay::suites {

// Each element may be off by a small share of the largest expected one.
Mismatch compare(std::span<const float> found, std::span<const float> expected);

// Runs the session and compares its output with the reference device's, on a sample of the tokens. It leaves
// the session fed with all of them.
Mismatch check_against_reference(const Problem& problem, Session& session);

// A projection of one row, of which the reference computes only some columns.
struct WideProjection {
  std::span<const float> x;
  Tensor weight;
  Activations activations = Activations::automatic;

  Mismatch check_logits(std::span<const float> found) const;
  // The winners must be distinct and in order, and no other sampled column may beat the last.
  Mismatch check_winners(std::span<const int32_t> found) const;
};

}  // namespace assay::suites
