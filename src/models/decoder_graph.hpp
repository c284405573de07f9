#pragma once

#include <map>
#include <vector>

#include "models/decoder.hpp"
#include "models/rope.hpp"

namespace assay::models {

// A RoPE's table for the tokens of a run. Any number of layers may share it.
struct Rotation {
  Value table;
  op::Rope layout;
};

// One layer's keys and values, once written. Any later layer may read them too.
struct LayerCache {
  Value contents;
  int group = 0;
};

// A graph under construction, with the inputs and the KV groups that every decoder has.
class DecoderGraph : public Graph {
 public:
  // The files must outlive it.
  DecoderGraph(const ModelFiles& files, const DecoderOptions& options);

  const DecoderOptions& options() const { return options_; }
  Value tokens() const { return ports_.tokens; }
  Value positions() const { return ports_.positions; }

  // Labels the nodes that follow, within the current layer.
  void set_role(Role role) { set_label({role, label().layer}); }

  // A module's weight in the format of the current role. Roles that agree on a module get one tensor.
  Tensor chosen(const std::string& module, const Tensor& stored);
  // The parameter MODULE.weight. A module that is used in a second format is held again, under a longer name.
  Value matrix(const std::string& module, const Tensor& weight);

  // A parameter that is no weight of the model.
  Value ones(int size);
  // Graph::reorder, except that one order of one value is made once, so that its readers can be fused.
  Value reordered(Value x, const std::vector<int32_t>& columns);

  Rotation rotation(const Rope& rope);
  Value rotate(Value x, const Rotation& by) { return rope(x, by.table, by.layout); }

  // A window of zero keeps every position.
  LayerCache write_cache(Value k, Value v, const Heads& heads, int window);
  Value attend(Value q, const LayerCache& cache, float scale);

  // Keeps the rows whose logits are wanted, and labels what follows as the head.
  Value begin_head(Value hidden);
  Decoder finish(Value logits) &&;

 private:
  Tensor encoded(const std::string& module, const Tensor& stored, Encoding encoding) const;
  int group_with(int window);
  Paging paging_of(int group) const;

  const ModelFiles* files_;
  DecoderOptions options_;
  DecoderPorts ports_;
  std::vector<ChosenMatrix> matrices_;
  std::map<std::pair<std::string, std::string>, Tensor> by_module_and_format_;
  std::map<std::pair<Value, std::vector<int32_t>>, Value> reorderings_;
};

// Whether DecoderGraph made the parameter, which no checkpoint then holds.
bool is_constant(const op::Parameter& parameter);

}  // namespace assay::models
