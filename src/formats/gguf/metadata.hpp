#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf/file_bytes.hpp"

namespace assay::gguf {

// In the order of their ids.
enum class ValueType { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

// Of a number or a boolean. For a string, those of its length.
int64_t value_bytes(ValueType type);

// Typed access to a file's keys. An absent value with no fallback is an error, and every error names the file
// and the key. Values are decoded when they are asked for, so a vocabulary costs nothing until then.
class Metadata {
 public:
  struct Entry {
    ValueType type = ValueType::u8;  // Never `array`.
    bool is_array = false;
    int64_t count = 1;
    int64_t offset = 0;  // Of the first item in the header.
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  // Every item of the entries lies inside `header`.
  Metadata(std::string file, std::string header, Entries entries);

  const std::string& file() const { return file_; }
  bool has(std::string_view key) const { return entries_.contains(key); }
  bool is_array(std::string_view key) const;
  // The number of items in an array: one for a lone value, and zero if absent.
  int64_t count(std::string_view key) const;

  // Of any width. A boolean counts as 0 or 1.
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  // Finite. An f32 gives its shortest decimal, such as 0.6, which is what its author wrote.
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  bool boolean(std::string_view key, bool fallback) const { return integer(key, fallback ? 1 : 0) != 0; }
  std::string_view string(std::string_view key, std::optional<std::string_view> fallback = {}) const;

  // Empty if absent. A lone value counts as a list of one.
  std::vector<int64_t> integers(std::string_view key) const;
  std::vector<float> floats(std::string_view key) const;
  std::vector<std::string_view> strings(std::string_view key) const;

  [[noreturn]] void refuse(std::string_view key, std::string found, std::string remedy = kGetItAgain) const;

 private:
  const Entry* find(std::string_view key) const;
  const Entry& lone_value(std::string_view key, std::string_view wanted) const;
  [[noreturn]] void refuse_type(std::string_view key, std::string_view wanted) const;

  std::string file_;
  std::string header_;
  Entries entries_;
};

// The number at `bytes`, which need no alignment.
template <typename Number>
Number load(const void* bytes) {
  Number number;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

}  // namespace assay::gguf
