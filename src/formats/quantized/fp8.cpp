// The FP8 of transformers, vLLM and FBGEMM: an E4M3 `weight` with `weight_scale` or `weight_scale_inv`.
// Either one multiplies.

#include "base/known_encodings.hpp"
#include "formats/lower_case.hpp"
#include "formats/quantized/dialect.hpp"
#include "formats/quantized/name_list.hpp"
#include "formats/quantized/packed_rows.hpp"
#include "formats/untrusted_text.hpp"

namespace assay::quantized {
namespace {

constexpr std::string_view kScaleSuffix = "_scale_inv";

class Fp8 final : public Dialect {
 public:
  explicit Fp8(const ConfigFile& settings)
      : ignored_(
            settings.strings(settings.has("ignored_layers") ? "ignored_layers" : "modules_to_not_convert"),
            NameList::Syntax::fragments) {
    if (const std::string format = settings.string("fmt", "e4m3"); lower_case(format) != "e4m3")
      refuse_setting(settings, "fmt", "FP8 in the format " + excerpt(format));
    if (!settings.has("weight_block_size")) {
      schemes_.add_plain_fp8(settings);
      return;
    }
    const auto [rows, group] = read_block_size(settings, "weight_block_size");
    Scheme scheme{encodings::fp8(group, DType::f32), "F8_E4M3", rows};
    schemes_.add(scheme, settings);
    // Scales that are powers of two are saved as floats or as bytes.
    scheme.encoding.scale = ScaleType::e8m0;
    if (settings.string("scale_fmt", "float") == "ue8m0") schemes_.add(scheme, settings);
  }

  void assemble(Module& module) const override {
    // Stacked experts are parts of their parent, under names other than `weight`.
    for (const std::string& part : module.parts()) {
      if (part.ends_with(kScaleSuffix))
        present(module, part.substr(0, part.size() - kScaleSuffix.size()), part);
    }
    if (module.has("weight_scale") || module.has_packed("weight")) {
      const bool has_blocks = schemes_.list().front().encoding.group != Encoding::kWholeRow;
      present(module, "weight",
              has_blocks && !module.has("weight_scale") ? "weight_scale_inv" : "weight_scale");
    }
  }

  std::optional<Encoding> declared_encoding(const Layer& layer) const override {
    if (!layer.is_projection() || ignored_.contains(layer.name)) return {};
    return schemes_.list().front().encoding;
  }

 private:
  void present(Module& module, std::string_view codes, std::string_view scales) const {
    module.present(codes, packed_rows(schemes_, {module.take(codes), module.take(scales)}));
  }

  NameList ignored_;
  Schemes schemes_;
};

}  // namespace

DialectPtr read_fp8(const ConfigFile& settings) { return std::make_shared<Fp8>(settings); }

}  // namespace assay::quantized
