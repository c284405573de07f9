// The layout of AutoGPTQ and GPTQModel, where `g_idx` gives each input's group.

#include <algorithm>
#include <utility>

#include "base/known_encodings.hpp"
#include "formats/lower_case.hpp"
#include "formats/quantized/column_order.hpp"
#include "formats/quantized/dialect.hpp"
#include "formats/quantized/packed_columns.hpp"
#include "formats/untrusted_text.hpp"

namespace assay::quantized {
namespace {

ColumnPacking read_packing(const ConfigFile& settings) {
  if (settings.boolean("is_marlin_format", false))
    refuse_setting(settings, "is_marlin_format", "the GPTQ layout marlin");
  const char* key = settings.has("checkpoint_format") ? "checkpoint_format" : "format";
  const std::string layout = lower_case(settings.string(key, "gptq"));
  if (layout != "gptq" && layout != "gptq_v2")
    refuse_setting(settings, key, "the GPTQ layout " + excerpt(layout));
  return layout == "gptq" ? ColumnPacking::gptq : ColumnPacking::gptq_v2;
}

// AutoGPTQ saves a bias of zeros for a layer that has none.
void unlist_empty_bias(Module& module, int64_t outputs) {
  StoredTensor bias = module.take("bias");
  if (!bias.exists()) return;
  require_part(bias, bias.dtype, {outputs});
  Tensor tensor = float_tensor(bias);
  const bool matters = std::ranges::any_of(tensor->read_floats(), [](float x) { return x != 0; });
  module.present("bias", std::move(tensor), matters);
}

class Gptq final : public Dialect {
 public:
  explicit Gptq(const ConfigFile& settings)
      : packing_(read_packing(settings)),
        bits_(read_bits(settings, "bits", {2, 3, 4, 8})),
        group_(read_group(settings, "group_size", -1)),
        scatters_groups_(settings.boolean("desc_act", false) && !settings.boolean("static_groups", false)),
        quantizes_head_(settings.boolean("lm_head", false)) {}

  void assemble(Module& module) const override {
    if (!has_packed_columns(module)) return;
    Tensor weight = take_packed_columns(module, encoding(), packing_);
    unlist_empty_bias(module, weight->rows());
    const StoredTensor group_of_column = module.take("g_idx");
    if (scatters_groups_ && group_ != Encoding::kWholeRow)
      require_part(group_of_column, "I32", {weight->columns()});
    present_in_group_order(module, std::move(weight), group_of_column);
  }

  std::optional<Encoding> declared_encoding(const Layer& layer) const override {
    if (layer.is_projection() || (layer.is_head() && quantizes_head_)) return encoding();
    return {};
  }

 private:
  Encoding encoding() const { return encodings::zero_point(bits_, group_, DType::f16); }

  ColumnPacking packing_;
  int bits_;
  int group_;
  bool scatters_groups_;
  bool quantizes_head_;
};

}  // namespace

DialectPtr read_gptq(const ConfigFile& settings) { return std::make_shared<Gptq>(settings); }

}  // namespace assay::quantized
