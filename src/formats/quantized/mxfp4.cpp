// The MXFP4 of gpt-oss: `X_blocks` U8 [..., N, K / 32, 16] with `X_scales`.

#include <utility>

#include "base/known_encodings.hpp"
#include "formats/quantized/dialect.hpp"
#include "formats/quantized/name_list.hpp"
#include "formats/quantized/packed_rows.hpp"

namespace assay::quantized {
namespace {

constexpr int64_t kBlockBytes = 16;

StoredTensor as_rows(StoredTensor blocks) {
  if (!blocks.exists()) return blocks;
  if (blocks.shape.size() < 3 || blocks.shape.back() != kBlockBytes)
    refuse_part(blocks, "a shape other than [..., rows, blocks, 16]");
  blocks.shape.pop_back();
  blocks.shape.back() *= kBlockBytes;
  return blocks;
}

class Mxfp4 final : public Dialect {
 public:
  explicit Mxfp4(const ConfigFile& settings)
      : ignored_(settings.strings("modules_to_not_convert"), NameList::Syntax::fragments) {}

  void assemble(Module& module) const override {
    for (const std::string& part : module.parts()) {
      if (!module.has(part) || !(part.ends_with("_blocks") || part.ends_with("_scales"))) continue;
      const std::string name = part.substr(0, part.rfind('_'));
      const RowParts parts{as_rows(module.take(name + "_blocks")), module.take(name + "_scales")};
      module.present(name + ".weight", packed_rows(Schemes({encodings::mxfp4(), "U8"}), parts));
    }
  }

  std::optional<Encoding> declared_encoding(const Layer& layer) const override {
    if (!layer.is_projection() || ignored_.contains(layer.name)) return {};
    return layer.if_divisible(encodings::mxfp4());
  }

 private:
  NameList ignored_;
};

}  // namespace

DialectPtr read_mxfp4(const ConfigFile& settings) { return std::make_shared<Mxfp4>(settings); }

}  // namespace assay::quantized
