#pragma once

#include "graph/backend.hpp"

namespace assay {

// The type that a launch's kernel multiplies in: f32, bf16, or q8 for integers.
DType arithmetic_of(const Launch& launch);

// The type in which a run with these extents does most of its work.
DType main_arithmetic(const Program& program, const Extents& extents);

}  // namespace assay
