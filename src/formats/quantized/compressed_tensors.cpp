// compressed-tensors: `weight_packed` or an 8-bit `weight`, with `weight_scale`. NVFP4 adds
// `weight_global_scale`, which divides.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/known_encodings.hpp"
#include "formats/quantized/column_order.hpp"
#include "formats/quantized/dialect.hpp"
#include "formats/quantized/name_list.hpp"
#include "formats/quantized/packed_rows.hpp"
#include "formats/quantized/scale_grid.hpp"
#include "formats/untrusted_text.hpp"

namespace assay::quantized {
namespace {

constexpr auto kFormats = std::to_array<std::string_view>(
    {"dense", "float-quantized", "int-quantized", "mixed-precision", "mxfp4-pack-quantized",
     "mxfp8-quantized", "naive-quantized", "nvfp4-pack-quantized", "pack-quantized"});

void require_known_format(const ConfigFile& settings) {
  const std::string format = settings.string("format", "dense");
  if (std::ranges::count(kFormats, format) == 0) refuse_setting(settings, "format", excerpt(format));
}

void require_plain_matrices(const ConfigFile& settings) {
  if (!settings.section("transform_config").section("config_groups").keys().empty())
    refuse_setting(settings, "transform_config", "a rotation or another transform");
  // Pruned weights in the dense format are ordinary ones.
  const ConfigFile sparsity = settings.section("sparsity_config");
  if (const std::string format = sparsity.string("format", "dense"); format != "dense")
    refuse_setting(sparsity, "format", "the sparse format " + excerpt(format));
}

BlockSize read_strategy(const ConfigFile& weights) {
  const int64_t group = weights.integer("group_size", 0);
  const std::string strategy = weights.string("strategy", group > 0   ? "group"
                                                          : group < 0 ? "channel"
                                                                      : "tensor");
  if (strategy == "tensor") return {ScaleGrid::kAllRows, Encoding::kWholeRow};
  if (strategy == "channel") return {1, Encoding::kWholeRow};
  if (strategy == "group" || strategy == "tensor_group") return {1, read_group(weights, "group_size")};
  if (strategy == "block") return read_block_size(weights, "block_structure");
  refuse_setting(weights, "strategy", "the strategy " + excerpt(strategy));
}

Scheme read_float_scheme(const ConfigFile& weights) {
  const auto [rows, group] = read_strategy(weights);
  if (read_bits(weights, "num_bits", {4, 8}, 8) == 8) {
    const bool is_mx = rows == 1 && group == 32 && weights.string("scale_dtype", "") == "torch.uint8";
    return {is_mx ? encodings::mxfp8() : encodings::fp8(group, DType::f32), "F8_E4M3", rows};
  }
  if (rows != 1 || (group != 16 && group != 32))
    refuse_setting(weights, "group_size", "FP4 that is neither NVFP4 nor MXFP4");
  return {group == 16 ? encodings::nvfp4(encodings::TensorScale::divides) : encodings::mxfp4(), "U8"};
}

// Packed codes and zero points both have half their range added.
Scheme read_integer_scheme(const ConfigFile& weights) {
  const auto [rows, group] = read_strategy(weights);
  const int bits = read_bits(weights, "num_bits", {2, 3, 4, 5, 6, 8}, 8);
  Encoding encoding = encodings::zero_point(bits, group, DType::f32);
  if (weights.boolean("symmetric", true)) {
    encoding.offset = OffsetKind::none;
    encoding.zero = 1 << (bits - 1);
  } else if (rows != 1) {
    refuse_setting(weights, "symmetric", "a zero point that several rows share");
  }
  return {encoding, "I32", rows};
}

Scheme read_scheme(const ConfigFile& weights) {
  const std::string type = weights.string("type", "int");
  if (type != "int" && type != "float") refuse_setting(weights, "type", "the type " + excerpt(type));
  return type == "int" ? read_integer_scheme(weights) : read_float_scheme(weights);
}

// The last entry of `weight_shape`, or 0 if there is none.
int64_t read_columns(const StoredTensor& shape, const StoredTensor& codes) {
  if (!shape.exists() || codes.shape.empty()) return 0;
  const int64_t size = shape.dtype == "I32" ? 4 : 8;
  require_part(shape, size == 4 ? "I32" : "I64", {std::ssize(codes.shape)});
  int64_t columns = 0;
  shape.read(shape.bytes - size, std::as_writable_bytes(std::span(&columns, 1)).first(size));
  if (columns < 1) refuse_part(shape, fmt::format("{} columns", columns));
  return columns;
}

class CompressedTensors final : public Dialect {
 public:
  explicit CompressedTensors(const ConfigFile& settings)
      : ignored_(settings.strings("ignore"), NameList::Syntax::patterns) {
    require_plain_matrices(settings);
    require_known_format(settings);
    const ConfigFile groups = settings.section("config_groups");
    for (const std::string& key : module_keys(groups)) add_group(groups.section(key));
  }

  void assemble(Module& module) const override {
    if (!module.has("weight_scale") && !module.has("weight_packed") && !module.has_packed("weight")) return;
    RowParts parts{.codes = module.take(module.has("weight_packed") ? "weight_packed" : "weight"),
                   .scales = module.take("weight_scale"),
                   .offsets = module.take("weight_zero_point"),
                   .tensor_scale = module.take("weight_global_scale")};
    parts.columns = read_columns(module.take("weight_shape"), parts.codes);
    if (parts.codes.dtype == "I32" && !parts.offsets.exists() && is_asymmetric(module.name()))
      refuse_part(parts.offsets, type_fault(parts.offsets, "I32"));
    present_in_group_order(module, packed_rows(schemes_, parts), module.take("weight_g_idx"));
  }

  std::optional<Encoding> declared_encoding(const Layer& layer) const override {
    if (layer.is_router() || ignored_.contains(layer.name)) return {};
    // A target that names the module comes before one that names its class.
    const std::string_view type = layer.is_embedding() ? "Embedding" : "Linear";
    int steps = 0;
    for (const std::string_view name : {layer.name, type}) {
      for (const auto& [targets, declared] : groups_) {
        if (!targets.contains(name, steps)) continue;
        Encoding encoding = declared;
        if (encoding.scale == ScaleType::f32) encoding.scale = encodings::scale_type(layer.dtype);
        return encoding.kind == CodeKind::e4m3 ? encoding : layer.if_divisible(encoding);
      }
    }
    return {};
  }

 private:
  struct Group {
    NameList targets;
    Encoding encoding;
  };

  // Whether the groups that name the module all have zero points. Had it lost them, its other tensors could
  // pass for those of a symmetric group.
  bool is_asymmetric(std::string_view module) const {
    bool is_named = false;
    int steps = 0;
    for (const auto& [targets, encoding] : groups_) {
      if (!targets.contains(module, steps)) continue;
      if (encoding.offset == OffsetKind::none) return false;
      is_named = true;
    }
    return is_named;
  }

  void add_group(const ConfigFile& group) {
    require_known_format(group);
    if (!group.has("weights")) return;
    const ConfigFile weights = group.section("weights");
    const Scheme scheme = read_scheme(weights);
    schemes_.add(scheme, weights);
    // Bytes need no packing.
    if (scheme.encoding.zero == 128) schemes_.add({scheme.encoding, "I8", scheme.block_rows}, weights);
    groups_.push_back({NameList(group.strings("targets"), NameList::Syntax::patterns), scheme.encoding});
  }

  NameList ignored_;
  Schemes schemes_;
  std::vector<Group> groups_;
};

}  // namespace

DialectPtr read_compressed_tensors(const ConfigFile& settings) {
  return std::make_shared<CompressedTensors>(settings);
}

}  // namespace assay::quantized
