#include "formats/quantized/dialect.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace assay::quantized {
namespace {

constexpr int64_t kMaxGroup = 1 << 16;

int checked_group(const ConfigFile& settings, std::string_view key, int64_t size) {
  if (size != 16 && (size < 32 || size > kMaxGroup || size % 32 != 0)) {
    settings.refuse(key, fmt::format("groups of {} weights, which are not supported", size),
                    fmt::format("A group has 16 weights, or a multiple of 32 up to {}.", kMaxGroup));
  }
  return static_cast<int>(size);
}

}  // namespace

bool Layer::is_embedding() const {
  return name.find("embed_") != std::string_view::npos || name.ends_with("wte") || name.ends_with("wpe");
}

std::optional<Encoding> Layer::if_divisible(const Encoding& encoding) const {
  if (encoding.group != Encoding::kWholeRow && columns % encoding.group != 0) return {};
  return encoding;
}

void refuse_setting(const ConfigFile& settings, std::string_view key, std::string_view encoding) {
  settings.refuse(key, fmt::format("{}, which is not supported", encoding), kSupportedFormats);
}

int read_bits(const ConfigFile& settings, std::string_view key, std::initializer_list<int> allowed,
              std::optional<int> fallback) {
  const int bits = settings.positive_int(key, fallback);
  if (std::ranges::count(allowed, bits) == 0)
    refuse_setting(settings, key, fmt::format("a {}-bit code", bits));
  return bits;
}

int read_group(const ConfigFile& settings, std::string_view key, std::optional<int> fallback) {
  const int64_t size = settings.integer(key, fallback);
  return size == -1 ? Encoding::kWholeRow : checked_group(settings, key, size);
}

BlockSize read_block_size(const ConfigFile& settings, std::string_view key) {
  const std::vector<int64_t> sizes = settings.integers(key);
  if (sizes.size() != 2 || sizes[0] < 1 || sizes[0] > kMaxGroup)
    settings.refuse(key, "no size of a block", "It lists the rows and the columns, such as [128, 128].");
  return {static_cast<int>(sizes[0]), checked_group(settings, key, sizes[1])};
}

std::vector<std::string> module_keys(const ConfigFile& section) {
  constexpr size_t kMaxKeys = 1 << 16;
  std::vector<std::string> keys = section.keys();
  if (keys.size() > kMaxKeys) {
    section.refuse(keys[kMaxKeys], fmt::format("more than {} entries", kMaxKeys),
                   "Restore the file that was published with the model.");
  }
  return keys;
}

}  // namespace assay::quantized
