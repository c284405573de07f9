#include "formats/quantized/quantization.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "formats/folder.hpp"
#include "formats/lower_case.hpp"
#include "formats/quantized/dialect.hpp"
#include "formats/untrusted_text.hpp"

namespace assay {
namespace {

namespace fs = std::filesystem;
using namespace quantized;

constexpr const char* kConfigFile = "config.json";

struct Method {
  std::string_view name;
  DialectPtr (*read)(const ConfigFile&);
};

constexpr std::array kMethods = {
    Method{"awq", read_awq},           Method{"compressed-tensors", read_compressed_tensors},
    Method{"fbgemm_fp8", read_fp8},    Method{"fp8", read_fp8},
    Method{"gptq", read_gptq},         Method{"mlx", read_mlx},
    Method{"modelopt", read_modelopt}, Method{"mxfp4", read_mxfp4}};

// Where older tools keep their settings, with the method that each file implies.
constexpr std::array kSettingsFiles = {std::pair{"hf_quant_config.json", "modelopt"},
                                       std::pair{"quantize_config.json", "gptq"},
                                       std::pair{"quant_config.json", "awq"}};

// These serve quantized activations and caches. Without them a model only loses less.
constexpr auto kUnusedParts = std::to_array<std::string_view>(
    {"activation_scale", "input_global_scale", "input_scale", "input_zero_point", "k_bias", "k_scale",
     "k_zero_point", "kv_scale", "output_scale", "output_zero_point", "prob_scale", "q_scale", "q_zero_point",
     "v_bias", "v_scale", "v_zero_point"});

// These change what a module computes.
constexpr std::array kUnsupportedParts = {
    std::pair{"pre_quant_scale", "pre_quant_scale, a scale on the inputs"},
    std::pair{"svdquant_lora_a", "SVDQuant's low-rank branch"},
    std::pair{"global_scale", "MLX's global_scale"}, std::pair{"bitmask", "a sparse encoding"}};

// For settings without a quant_method.
const char* implied_method(const ConfigFile& settings) {
  if (settings.has("quant_algo") || settings.has("quantization")) return "modelopt";
  if (settings.has("load_in_4bit") || settings.has("load_in_8bit")) return "bitsandbytes";
  if (settings.has("desc_act")) return "gptq";
  return settings.has("bits") ? "mlx" : "an unnamed method";
}

DialectPtr read_dialect(const ConfigFile& settings, const char* usual_method) {
  const std::string name = lower_case(settings.string("quant_method", usual_method));
  const auto* method = std::ranges::find(kMethods, name, &Method::name);
  if (method == kMethods.end()) refuse_setting(settings, "quant_method", excerpt(name));
  return method->read(settings);
}

DialectPtr find_dialect(const ConfigFile& config) {
  for (const ConfigFile& level : {config, config.section("text_config")}) {
    for (const char* key : Quantization::kConfigKeys) {
      const ConfigFile settings = level.section(key);
      if (!settings.keys().empty()) return read_dialect(settings, implied_method(settings));
    }
  }
  const fs::path path = config.path();
  if (path.filename() != kConfigFile) return nullptr;
  for (const auto& [name, method] : kSettingsFiles) {
    const fs::path beside = path.parent_path() / name;
    if (has_entry(beside)) return read_dialect(ConfigFile::read(beside), method);
  }
  return nullptr;
}

// A family would only miss X.weight, and not say why.
void refuse_undeclared_codes(const StoredTensors& stored) {
  for (const auto& [name, tensor] : stored) {
    if (name.ends_with(".qweight") || name.ends_with(".weight_packed"))
      refuse_part(tensor, "a quantized weight, but no quantization settings in config.json or beside it");
  }
}

std::map<std::string, Module> group_by_module(StoredTensors tensors) {
  std::map<std::string, Module> modules;
  for (auto& [name, tensor] : tensors) {
    const std::string prefix = name.substr(0, name.rfind('.') + 1);
    modules.try_emplace(prefix, prefix, tensor.file).first->second.add(std::move(tensor));
  }
  return modules;
}

}  // namespace

Quantization::Quantization(const ConfigFile& config) : dialect_(find_dialect(config)) {}

Quantization Quantization::of_folder(const fs::path& folder) {
  const fs::path path = folder / kConfigFile;
  return Quantization(has_entry(path) ? ConfigFile::read(path) : ConfigFile::parse("{}", path.string()));
}

void Quantization::require_supported(const ConfigFile& config) { find_dialect(config); }

std::optional<Encoding> Quantization::declared_encoding(std::string_view module, int64_t columns,
                                                        DType dtype) const {
  if (!dialect_) return {};
  return dialect_->declared_encoding({.name = module, .columns = columns, .dtype = dtype});
}

PresentedTensors Quantization::assemble(StoredTensors& stored) const {
  PresentedTensors presented;
  if (!dialect_) {
    refuse_undeclared_codes(stored);
    return presented;
  }
  for (auto& [prefix, module] : group_by_module(std::exchange(stored, {}))) {
    for (const auto& [part, feature] : kUnsupportedParts) {
      if (module.has(part)) refuse_encoding(module.take(part), feature);
    }
    for (const std::string_view part : kUnusedParts) module.take(part);
    dialect_->assemble(module);
    std::move(module).hand_over(stored, presented);
  }
  for (const auto& [name, tensor] : presented) {
    if (stored.contains(name)) refuse_part(stored.at(name), "a tensor beside the codes that stand for it");
  }
  return presented;
}

}  // namespace assay
