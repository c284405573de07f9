#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf/file_bytes.hpp"
#include "formats/gguf/gguf_model.hpp"

namespace assay::test {

class MemoryFile final : public gguf::FileBytes {
 public:
  explicit MemoryFile(std::string bytes) : bytes_(std::move(bytes)) {}

  std::string name() const override { return "m.gguf"; }
  int64_t size() const override { return std::ssize(bytes_); }
  void read(int64_t offset, std::span<std::byte> out) const override {
    ++reads;
    if (!out.empty()) std::memcpy(out.data(), &bytes_[offset], out.size());
  }

  mutable int reads = 0;

 private:
  std::string bytes_;
};

inline GgufModel model_of(const gguf::File& file) {
  return {"m.gguf", [&](const std::string&) { return file; }};
}

inline GgufModel model_of(std::string bytes) {
  return model_of(std::make_shared<MemoryFile>(std::move(bytes)));
}

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// Writes GGUF files, right or wrong.
class GgufSketch {
 public:
  static std::string counted(std::string_view text) { return bytes_of<uint64_t>(text.size()).append(text); }

  GgufSketch& raw(std::string_view key, uint32_t type, std::string_view value) {
    keys_.append(counted(key)).append(bytes_of(type)).append(value);
    ++key_count;
    return *this;
  }
  GgufSketch& integer(std::string_view key, uint32_t value) { return raw(key, 4, bytes_of(value)); }
  GgufSketch& number(std::string_view key, float value) { return raw(key, 6, bytes_of(value)); }
  GgufSketch& text(std::string_view key, std::string_view value) { return raw(key, 8, counted(value)); }
  GgufSketch& array(std::string_view key, uint32_t type, uint64_t count, std::string_view items) {
    return raw(key, 9, (bytes_of(type) + bytes_of(count)).append(items));
  }
  GgufSketch& texts(std::string_view key, const std::vector<std::string>& values) {
    std::string items;
    for (const std::string& value : values) items += counted(value);
    return array(key, 8, values.size(), items);
  }
  template <typename Number>
  GgufSketch& numbers(std::string_view key, const std::vector<Number>& values) {
    return array(key, std::is_same_v<Number, float> ? 6 : 5, values.size(),
                 {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number)});
  }

  // `dims` are in the file's order.
  GgufSketch& tensor(std::string_view name, const std::vector<uint64_t>& dims, uint32_t type = 0,
                     uint64_t offset = 0) {
    tensors_.append(counted(name)).append(bytes_of<uint32_t>(dims.size()));
    for (const uint64_t length : dims) tensors_ += bytes_of(length);
    tensors_.append(bytes_of(type)).append(bytes_of(offset));
    ++tensor_count;
    return *this;
  }

  std::string file(std::string_view data = "", size_t alignment = 32) const {
    std::string bytes =
        "GGUF" + bytes_of(version) + bytes_of(tensor_count) + bytes_of(key_count) + keys_ + tensors_;
    if (!data.empty()) bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
    return bytes.append(data);
  }

  uint32_t version = 3;
  uint64_t tensor_count = 0;
  uint64_t key_count = 0;

 private:
  std::string keys_;
  std::string tensors_;
};

}  // namespace assay::test
