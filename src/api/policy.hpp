#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/json_fwd.hpp"
#include "models/precision.hpp"

namespace assay {

// The choices that may change a result or the way to it, as a user spells them.
struct PolicyOptions {
  std::optional<std::string> weights;
  std::optional<std::string> activations;
  std::optional<std::string> kv;
  std::optional<std::string> head;
  std::optional<std::string> speculate;
  std::optional<std::filesystem::path> file;  // The same five, as JSON. Those above override it.
};

// The choices with `auto` settled, except that of the activations, which depends on the weights.
struct Policy {
  WeightChoice weights;
  ActivationChoice activations = kAutoActivations;
  DType kv = DType::f16;
  std::string head = "full";
  std::string speculate = "off";
};

// A value that is unknown, or that this build cannot honour, is refused by name.
Policy resolve_policy(const PolicyOptions& options);

// What a policy file would hold.
Json to_json(const Policy& policy);

}  // namespace assay
