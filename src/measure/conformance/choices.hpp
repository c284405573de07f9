#pragma once

#include <span>

#include "measure/conformance/rounding_model.hpp"

// Top-k over values that are uncertain. Near ties leave several right answers, and exact values leave one.
namespace assay::conformance {

// Whether `columns` is the top k of some values within the bounds of `row`.
bool may_be_top_k(Estimates row, std::span<const double> columns);
// Whether it is the top k of all such values.
bool must_be_top_k(Estimates row, std::span<const double> columns);

}  // namespace assay::conformance
