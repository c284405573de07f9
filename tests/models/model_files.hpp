#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "models/decoder.hpp"

// The tiny models of tests/fixtures/models, and ways to alter them.
namespace assay::test {

using Tensors = std::map<std::string, Tensor>;

// The model's config, with the top-level fields of the JSON object `changes` set in it.
ConfigFile config_of(const std::string& model, std::string_view changes = "{}");
ConfigFile config_without(const std::string& model, std::initializer_list<const char*> keys,
                          std::string_view changes = "{}");
ModelFiles files_of(const std::string& model, std::string_view changes = "{}");

Tensors tensors_of(const std::string& model);
// Saves the tensors as F32, in a file that lasts while it is open.
Checkpoint checkpoint_with(const Tensors& tensors);
// Holds the tensors as they are, quantized or made when they are read.
Checkpoint checkpoint_holding(Tensors tensors);
ModelFiles with_tensors(const std::string& model, const Tensors& tensors, std::string_view changes = "{}");
// With `from` replaced by `to` in each name that holds it.
Tensors renamed(const Tensors& tensors, std::string_view from, std::string_view to);

// Actions that a test expects to be refused.
std::function<void()> describing(const std::string& model, const std::string& changes);
std::function<void()> building(const ModelFiles& model);

inline constexpr DecoderOptions kSmallOptions{.context = 64, .page_tokens = 16, .kv = DType::f32};

}  // namespace assay::test
