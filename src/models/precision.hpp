#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "formats/quantize/quantize.hpp"
#include "graph/graph.hpp"

// How a policy rounds a model's weights and activations.
namespace assay {

// The roles that have matrices.
inline constexpr std::array kWeightRoles = {Role::embed,   Role::attn_qkv, Role::attn_out, Role::mlp,
                                            Role::experts, Role::router,   Role::head};

// A format for the matrices of each role. At first all are as stored.
class WeightChoice {
 public:
  WeightChoice() = default;
  explicit WeightChoice(WeightFormat bare) { set_bare(bare); }

  WeightFormat of(Role role) const { return formats_[static_cast<size_t>(role)]; }
  void set(Role role, WeightFormat format) { formats_[static_cast<size_t>(role)] = format; }
  // Sets every role but the router, where a small error sends a token to another expert.
  void set_bare(WeightFormat format);

  bool operator==(const WeightChoice&) const = default;

 private:
  std::array<WeightFormat, static_cast<size_t>(Role::head) + 1> formats_{};
};

// The shortest spelling for --weights, such as "q4,head=q8".
std::string to_string(const WeightChoice& choice);

// The encoding that `format` changes a matrix to. Nothing if the matrix stays as it is: because it has that
// encoding already, or because no group divides its rows.
std::optional<Encoding> new_encoding(WeightFormat format, const TensorSource& matrix);

// What a matmul's input is rounded to. Without a value, each matmul's weight decides.
using ActivationChoice = std::optional<DType>;
inline constexpr ActivationChoice kAutoActivations;

// As --activations spells it.
std::string_view activations_name(ActivationChoice choice);
DType rounding_for(ActivationChoice choice, const TensorSource& weight);
// f32 if the choice was left open and nothing in the graph is rounded, and otherwise the choice itself.
ActivationChoice settled(ActivationChoice choice, const Graph& graph);

}  // namespace assay
