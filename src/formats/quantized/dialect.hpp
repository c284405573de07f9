#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/encoding.hpp"
#include "formats/config_file.hpp"
#include "formats/quantized/module.hpp"

namespace assay::quantized {

// A module that is yet to be quantized.
struct Layer {
  std::string_view name;
  int64_t columns = 0;
  DType dtype = DType::f32;

  bool is_embedding() const;
  bool is_head() const { return name.ends_with("lm_head"); }
  bool is_router() const { return name.ends_with("mlp.gate") || name.ends_with("router.proj"); }
  // What every tool quantizes unless it is told otherwise.
  bool is_projection() const { return !is_embedding() && !is_head() && !is_router(); }
  // `encoding`, if its groups divide a row.
  std::optional<Encoding> if_divisible(const Encoding& encoding) const;
};

// One tool's way to store quantized weights in safetensors, with the settings of one checkpoint.
class Dialect {
 public:
  virtual ~Dialect() = default;
  // If the module's tensors show that it is quantized, takes its parts and presents its weight.
  virtual void assemble(Module& module) const = 0;
  virtual std::optional<Encoding> declared_encoding(const Layer& layer) const = 0;
};

using DialectPtr = std::shared_ptr<const Dialect>;

// Each refuses the settings that it does not support.
DialectPtr read_awq(const ConfigFile& settings);
DialectPtr read_compressed_tensors(const ConfigFile& settings);
DialectPtr read_fp8(const ConfigFile& settings);
DialectPtr read_gptq(const ConfigFile& settings);
DialectPtr read_mlx(const ConfigFile& settings);
DialectPtr read_modelopt(const ConfigFile& settings);
DialectPtr read_mxfp4(const ConfigFile& settings);

[[noreturn]] void refuse_setting(const ConfigFile& settings, std::string_view key, std::string_view encoding);

// The width of a code, which must be among `allowed`.
int read_bits(const ConfigFile& settings, std::string_view key, std::initializer_list<int> allowed,
              std::optional<int> fallback = {});
// A group size that an Encoding can have. -1 is the whole row.
int read_group(const ConfigFile& settings, std::string_view key, std::optional<int> fallback = {});

// The weights that share a scale.
struct BlockSize {
  int rows = 0;
  int columns = 0;
};
BlockSize read_block_size(const ConfigFile& settings, std::string_view key);

// The keys of an object that has one for each module or group of modules.
std::vector<std::string> module_keys(const ConfigFile& section);

}  // namespace assay::quantized
