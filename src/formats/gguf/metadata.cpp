#include "formats/gguf/metadata.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.hpp"

namespace assay::gguf {
namespace {

constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"u8", "i8", "u16", "i16", "u32", "i32", "f32", "bool", "string", "array", "u64", "i64", "f64"});

std::optional<int64_t> load_integer(ValueType type, const char* bytes) {
  switch (type) {
    case ValueType::u8:
    case ValueType::boolean:
      return load<uint8_t>(bytes);
    case ValueType::i8:
      return load<int8_t>(bytes);
    case ValueType::u16:
      return load<uint16_t>(bytes);
    case ValueType::i16:
      return load<int16_t>(bytes);
    case ValueType::u32:
      return load<uint32_t>(bytes);
    case ValueType::i32:
      return load<int32_t>(bytes);
    case ValueType::u64:
      if (load<int64_t>(bytes) < 0) return {};
      [[fallthrough]];
    case ValueType::i64:
      return load<int64_t>(bytes);
    default:
      return {};
  }
}

double shortest_decimal(float value) {
  std::array<char, 32> digits{};
  double result = value;
  std::from_chars(digits.data(), std::to_chars(digits.data(), &digits.back(), value).ptr, result);
  return result;
}

}  // namespace

int64_t value_bytes(ValueType type) {
  constexpr std::array kBytes = {1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};
  return kBytes[static_cast<size_t>(type)];
}

Metadata::Metadata(std::string file, std::string header, Entries entries)
    : file_(std::move(file)), header_(std::move(header)), entries_(std::move(entries)) {}

const Metadata::Entry* Metadata::find(std::string_view key) const {
  const auto named = entries_.find(key);
  return named == entries_.end() ? nullptr : &named->second;
}

bool Metadata::is_array(std::string_view key) const { return has(key) && find(key)->is_array; }

int64_t Metadata::count(std::string_view key) const { return has(key) ? find(key)->count : 0; }

const Metadata::Entry& Metadata::lone_value(std::string_view key, std::string_view wanted) const {
  if (!has(key) || is_array(key)) refuse_type(key, wanted);
  return *find(key);
}

int64_t Metadata::integer(std::string_view key, std::optional<int64_t> fallback) const {
  if (fallback && !has(key)) return *fallback;
  lone_value(key, "an integer");
  return integers(key).front();
}

double Metadata::number(std::string_view key, std::optional<double> fallback) const {
  if (fallback && !has(key)) return *fallback;
  const Entry& entry = lone_value(key, "a number");
  const char* bytes = header_.data() + entry.offset;
  if (const auto whole = load_integer(entry.type, bytes)) return static_cast<double>(*whole);
  if (entry.type != ValueType::f32 && entry.type != ValueType::f64) refuse_type(key, "a number");
  const double value =
      entry.type == ValueType::f32 ? shortest_decimal(load<float>(bytes)) : load<double>(bytes);
  if (!std::isfinite(value)) refuse(key, "a number that is not finite");
  return value;
}

std::string_view Metadata::string(std::string_view key, std::optional<std::string_view> fallback) const {
  if (fallback && !has(key)) return *fallback;
  lone_value(key, "a string");
  return strings(key).front();
}

std::vector<int64_t> Metadata::integers(std::string_view key) const {
  const Entry* entry = find(key);
  std::vector<int64_t> items;
  for (int64_t i = 0; entry != nullptr && i < entry->count; ++i) {
    const auto item = load_integer(entry->type, &header_[entry->offset + i * value_bytes(entry->type)]);
    if (!item) refuse_type(key, "an integer below 2^63");
    items.push_back(*item);
  }
  return items;
}

std::vector<float> Metadata::floats(std::string_view key) const {
  const Entry* entry = find(key);
  if (entry == nullptr || entry->count == 0) return {};
  if (entry->type != ValueType::f32) refuse_type(key, "an array of f32");
  std::vector<float> items(entry->count);
  std::memcpy(items.data(), &header_[entry->offset], items.size() * sizeof(float));
  return items;
}

std::vector<std::string_view> Metadata::strings(std::string_view key) const {
  const Entry* entry = find(key);
  if (entry == nullptr || entry->count == 0) return {};
  if (entry->type != ValueType::string) refuse_type(key, "a string");
  std::vector<std::string_view> items(entry->count);
  const char* next = &header_[entry->offset];
  for (std::string_view& item : items) {
    item = {next + sizeof(uint64_t), load<uint64_t>(next)};
    next += sizeof(uint64_t) + item.size();
  }
  return items;
}

void Metadata::refuse(std::string_view key, std::string found, std::string remedy) const {
  gguf::refuse(file_, key, std::move(found), std::move(remedy));
}

void Metadata::refuse_type(std::string_view key, std::string_view wanted) const {
  const Entry* entry = find(key);
  if (entry == nullptr) refuse(key, fmt::format("no value where {} is needed", wanted));
  refuse(key, fmt::format("{} of type {} where {} is needed", entry->is_array ? "an array" : "a value",
                          kTypeNames[static_cast<size_t>(entry->type)], wanted));
}

}  // namespace assay::gguf
