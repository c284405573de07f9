#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "measure/conformance/conformance.hpp"

namespace assay::conformance {

inline constexpr std::array kFloatTypes = {DType::f32, DType::f16, DType::bf16};

struct NamedActivation {
  std::string_view name;
  Activation kind;
};
inline constexpr std::array<NamedActivation, 4> kActivations = {{{"relu", Activation::relu},
                                                                 {"silu", Activation::silu},
                                                                 {"gelu_erf", Activation::gelu_erf},
                                                                 {"gelu_tanh", Activation::gelu_tanh}}};

// Gathers, elementwise ops, norms and RoPE, each on its own.
void add_row_cases(std::vector<Case>& cases);
// Matmuls, and all that fuses with them.
void add_linear_cases(std::vector<Case>& cases);
// The KV ops, and all that fuses with them.
void add_attention_cases(std::vector<Case>& cases);

}  // namespace assay::conformance
