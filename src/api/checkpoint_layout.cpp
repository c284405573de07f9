#include "api/checkpoint_layout.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "base/error.hpp"
#include "base/tensor_views.hpp"
#include "formats/quantized/written_dialect.hpp"

namespace assay {
namespace {

using quantized::WrittenDialect;
using Tensors = std::map<std::string, Tensor>;

// A matrix is a stack of one.
Tensor matrix_at(const Tensor& stack, int64_t index) {
  const int64_t rows = stack->shape()[stack->shape().size() - 2];
  return joined_rows({rows, stack->columns()}, {{stack, index * rows, rows}});
}

bool is_quantized_stack(const ChosenMatrix& matrix) {
  return matrix.role == Role::experts && matrix.tensor->encoding() != nullptr;
}

WrittenDialect dialect_of(const Decoder& decoder) {
  std::vector<NamedTensor> samples;
  samples.reserve(decoder.matrices.size());
  for (const ChosenMatrix& matrix : decoder.matrices)
    samples.push_back({matrix.module + ".weight", matrix_at(matrix.tensor, 0)});
  return quantized::choose_dialect(samples);
}

// A checkpoint may leave out of its list a tensor that only some models read.
std::set<std::string> names_in(const Checkpoint& source, const Graph& graph) {
  const std::vector<std::string> listed = source.names();
  std::set<std::string> names(listed.begin(), listed.end());
  for (const Value value : graph.needed_for(graph.outputs())) {
    if (!graph[value].is<op::Parameter>()) continue;
    if (const std::string& name = graph[value].as<op::Parameter>().name; source.contains(name))
      names.insert(name);
  }
  return names;
}

// mlx-lm keeps the text model of a multimodal one, head included, under language_model.
Tensors under_mlx_names(const Tensors& tensors) {
  constexpr std::string_view kOuter = "model.";
  constexpr std::string_view kText = "model.language_model.";
  if (std::ranges::none_of(tensors, [&](const auto& entry) { return entry.first.starts_with(kText); }))
    return tensors;
  Tensors renamed;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(kText)) {
      renamed["language_model.model." + name.substr(kText.size())] = tensor;
    } else {
      renamed[name.starts_with(kOuter) ? name.substr(kOuter.size()) : "language_model." + name] = tensor;
    }
  }
  return renamed;
}

class Layout {
 public:
  Layout(const Checkpoint& source, const Decoder& decoder)
      : source_(&source),
        dialect_(dialect_of(decoder)),
        moves_experts_(dialect_ == WrittenDialect::mlx ||
                       std::ranges::any_of(decoder.matrices, is_quantized_stack)),
        to_copy_(names_in(source, decoder.graph)) {
    // Either the head is among the matrices, or this is a copy of the embedding.
    to_copy_.erase("lm_head.weight");
    to_copy_.erase("language_model.lm_head.weight");
  }

  void add(const ChosenMatrix& matrix) {
    if (matrix.role == Role::experts) {
      if (moves_experts_) add_experts(matrix);
      return;
    }
    if (source_->contains(matrix.module + ".input_order")) {
      fail(
          "cannot write {}: its columns are in activation order (desc_act). Start from the float checkpoint.",
          matrix.module);
    }
    const std::string name = matrix.module + ".weight";
    to_copy_.erase(name);
    if (tensors_.emplace(name, matrix.tensor).second) return;
    const char* head =
        name.starts_with("language_model.") ? "language_model.lm_head.weight" : "lm_head.weight";
    if (!tensors_.emplace(head, matrix.tensor).second)
      fail("cannot write {} twice: the model has no embedding besides. Give embed and head one format.",
           name);
  }

  std::vector<NamedTensor> finish() && {
    for (const std::string& name : to_copy_) tensors_[name] = source_->tensor(name);
    if (dialect_ == WrittenDialect::mlx) tensors_ = under_mlx_names(tensors_);
    std::vector<NamedTensor> named;
    named.reserve(tensors_.size());
    for (const auto& [name, tensor] : tensors_) named.push_back({name, tensor});
    return named;
  }

 private:
  void add_experts(const ChosenMatrix& stack) {
    const std::string& module = stack.module;
    const std::string owner = module.substr(0, module.rfind(".experts."));
    const std::string projection = module.substr(module.rfind('.') + 1);
    std::erase_if(to_copy_, [&](const std::string& name) {
      return name.starts_with(owner + ".experts.") || name.starts_with(owner + ".moe.experts.") ||
             name.starts_with(owner + ".switch_mlp.");
    });
    if (dialect_ == WrittenDialect::mlx) {
      const char* place = owner.ends_with(".mlp") ? "switch_mlp" : "experts.switch_glu";
      tensors_[fmt::format("{}.{}.{}.weight", owner, place, projection)] = stack.tensor;
      return;
    }
    for (int64_t expert = 0; expert < stack.tensor->shape().front(); ++expert)
      tensors_[fmt::format("{}.experts.{}.{}.weight", owner, expert, projection)] =
          matrix_at(stack.tensor, expert);
  }

  const Checkpoint* source_;
  WrittenDialect dialect_;
  bool moves_experts_;  // `transformers` expects float experts where it saved them.
  std::set<std::string> to_copy_;
  Tensors tensors_;
};

}  // namespace

void require_one_format(const Decoder& decoder) {
  if (dialect_of(decoder) != WrittenDialect::floats) return;
  fail(
      "--weights: no matrix of this model would be quantized. Name a format whose groups divide its rows: "
      "32 for q4 to q8, 16 for nvfp4, and any length for fp8.");
}

bool has_own_head(const Decoder& decoder) {
  return std::ranges::count(decoder.matrices, Role::head, &ChosenMatrix::role) > 0;
}

std::vector<NamedTensor> lay_out(const Checkpoint& source, const Decoder& decoder) {
  Layout layout(source, decoder);
  for (const ChosenMatrix& matrix : decoder.matrices) layout.add(matrix);
  return std::move(layout).finish();
}

}  // namespace assay
