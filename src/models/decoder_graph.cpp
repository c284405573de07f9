#include "models/decoder_graph.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "graph/select_rows.hpp"
#include "models/weights.hpp"

namespace assay::models {
namespace {

constexpr const char* kOnesPrefix = "ones.";

}  // namespace

bool is_constant(const op::Parameter& parameter) { return parameter.name.starts_with(kOnesPrefix); }

DecoderGraph::DecoderGraph(const ModelFiles& files, const DecoderOptions& options)
    : files_(&files), options_(options) {
  set_label({Role::embed});
  ports_.tokens = input("tokens", {DType::i32, Shape(Symbol::tokens)});
  ports_.positions = input("positions", {DType::i32, Shape(Symbol::tokens)});
  ports_.sequences = input("sequences", {DType::i32, Shape(Symbol::tokens)});
  ports_.output_rows = input("output_rows", {DType::i32, Shape(Symbol::outputs)});
}

Tensor DecoderGraph::chosen(const std::string& module, const Tensor& stored) {
  std::optional<Encoding> encoding = new_encoding(options_.weights.of(label().role), *stored);
  Tensor& tensor =
      by_module_and_format_[{module, encoding ? encoding->name : std::string(stored->format_name())}];
  if (!tensor) {
    tensor = stored;
    if (encoding) tensor = encoded(module, stored, *std::move(encoding));
    matrices_.push_back({module, label().role, tensor});
  }
  return tensor;
}

Tensor DecoderGraph::encoded(const std::string& module, const Tensor& stored, Encoding encoding) const {
  if (!files_->checkpoint) {
    return random_coded_tensor(std::move(encoding), stored->shape(), /*seed=*/matrices_.size(),
                               RandomFill::matrix(stored->columns()).radius);
  }
  const std::string name = module + ".weight";
  return quantized_tensor(stored, std::move(encoding), {files_->checkpoint->file_of(name).string(), name});
}

Value DecoderGraph::matrix(const std::string& module, const Tensor& weight) {
  const Value first = parameter(module + ".weight", weight);
  if ((*this)[first].as<op::Parameter>().tensor->has_format_of(*weight)) return first;
  return parameter(fmt::format("{}[{}].weight", module, weight->format_name()), weight);
}

Value DecoderGraph::ones(int size) {
  return parameter(kOnesPrefix + std::to_string(size),
                   tensor_of(DType::f32, {size}, std::vector<float>(size, 1)));
}

Value DecoderGraph::reordered(Value x, const std::vector<int32_t>& columns) {
  const auto [entry, is_new] = reorderings_.try_emplace({x, columns});
  if (is_new) entry->second = reorder(x, columns);
  return entry->second;
}

Rotation DecoderGraph::rotation(const Rope& rope) {
  return {rope_table(ports_.positions, rope.table_for(options_.context)), rope.layout};
}

LayerCache DecoderGraph::write_cache(Value k, Value v, const Heads& heads, int window) {
  const int group = group_with(window);
  const KvLayer layer{.group = group, .heads = heads.kv, .head_dim = heads.dim, .dtype = options_.kv};
  return {kv_write(k, v, paging_of(group), layer), group};
}

Value DecoderGraph::attend(Value q, const LayerCache& cache, float scale) {
  return paged_attention(q, cache.contents, paging_of(cache.group),
                         {.scale = scale, .window = ports_.kv_groups[cache.group].window});
}

Value DecoderGraph::begin_head(Value hidden) {
  set_label({Role::head});
  return select_rows(*this, hidden, ports_.output_rows);
}

Decoder DecoderGraph::finish(Value logits) && {
  mark_output(logits);
  ports_.logits = logits;
  return {std::move(static_cast<Graph&>(*this)), std::move(ports_), std::move(matrices_)};
}

int DecoderGraph::group_with(int window) {
  std::vector<KvGroup>& groups = ports_.kv_groups;
  const auto group = static_cast<int>(std::ranges::find(groups, window, &KvGroup::window) - groups.begin());
  if (group == std::ssize(groups)) {
    const int64_t pages = (options_.context - 1) / options_.page_tokens + 1;
    const TensorType table{DType::i32, Shape(Symbol::sequences, {pages})};
    groups.push_back({window, input("page_table." + std::to_string(group), table)});
  }
  return group;
}

Paging DecoderGraph::paging_of(int group) const {
  return {ports_.positions, ports_.sequences, ports_.kv_groups[group].page_table};
}

}  // namespace assay::models
