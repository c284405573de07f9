#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace assay {

// The part of a model that a node belongs to. `attention` is the work between the projections.
enum class Role { none, embed, attn_qkv, attention, attn_out, mlp, experts, router, head };

constexpr std::string_view name_of(Role role) {
  constexpr std::array<std::string_view, 9> kNames = {"none", "embed",   "attn_qkv", "attention", "attn_out",
                                                      "mlp",  "experts", "router",   "head"};
  return kNames[static_cast<size_t>(role)];
}

struct Label {
  static constexpr int kNoLayer = -1;

  Role role = Role::none;
  int layer = kNoLayer;
};

}  // namespace assay
