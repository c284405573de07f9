#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.hpp"

namespace assay {

// Typed access to an object in config.json or a file like it. A null value counts as absent, an absent
// value with no fallback is an error, and every error names the file and the field.
class ConfigFile {
 public:
  // Both accept NaN and Infinity as Python writes them. Such a value is an error only if it is asked for.
  static ConfigFile read(const std::filesystem::path& path);
  static ConfigFile parse(std::string_view text, std::string path);
  ConfigFile(Json object, std::string path);

  const std::string& path() const { return path_; }

  bool has(std::string_view key) const;
  // Present, and null.
  bool is_null(std::string_view key) const;
  std::vector<std::string> keys() const;

  // At most 2^31 - 1.
  int positive_int(std::string_view key, std::optional<int> fallback = {}) const;
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  double positive_number(std::string_view key, std::optional<double> fallback = {}) const;
  bool boolean(std::string_view key, std::optional<bool> fallback = {}) const;
  std::string string(std::string_view key, std::optional<std::string> fallback = {}) const;

  // Empty if absent. A lone value counts as a list of one.
  std::vector<int64_t> integers(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;
  std::vector<std::string> strings(std::string_view key) const;

  // A nested object, empty if absent. Its errors name the field as "key.inner".
  ConfigFile section(std::string_view key) const;

  [[noreturn]] void refuse(std::string_view key, std::string found, std::string remedy) const;

 private:
  // Null if the value is absent.
  const Json* find(std::string_view key) const;

  std::shared_ptr<const Json> object_;
  std::string path_;
  std::string field_prefix_;
};

}  // namespace assay
