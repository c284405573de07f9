#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "formats/quantized/quantization.hpp"

namespace {

using namespace assay;

constexpr int64_t kMaxTensorBytes = 1 << 14;

// Each of its words is `fill`.
StoredTensor stored_tensor(const std::string& name, const ConfigFile& entry) {
  StoredTensor tensor{.name = name, .dtype = entry.string("dtype"), .shape = entry.integers("shape")};
  const std::string& type = tensor.dtype;
  tensor.bytes = type.ends_with("64") ? 8 : type.ends_with("32") ? 4 : type.ends_with("16") ? 2 : 1;
  for (const int64_t size : tensor.shape) {
    if (size < 0 || size > kMaxTensorBytes || tensor.bytes * size > kMaxTensorBytes) fail("too large");
    tensor.bytes *= size;
  }
  if (type.empty() || tensor.shape.size() > 4) fail("not a tensor");
  tensor.read = [bytes = tensor.bytes, fill = entry.integer("fill", 0)](int64_t offset,
                                                                        std::span<std::byte> out) {
    if (offset < 0 || offset + std::ssize(out) > bytes) std::abort();
    for (std::byte& byte : out) byte = static_cast<std::byte>(fill >> 8 * (offset++ % 8));
  };
  return tensor;
}

void read_in_two_pieces(const TensorSource& tensor) {
  const int64_t cut = tensor.rows() / 3;
  CodedRows rows;
  for (const auto& [first, count] : {std::pair{cut, tensor.rows() - cut}, {0, cut}}) {
    tensor.read_coded(first, count, rows);
    if (std::ranges::any_of(rows.codes, [&](int code) { return code >> tensor.encoding()->bits != 0; }))
      std::abort();
  }
}

}  // namespace

// The input is a config.json, with a section "tensors" that has the dtype and shape of each.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const ConfigFile config = ConfigFile::parse({reinterpret_cast<const char*>(data), size}, "fuzz");
    const Quantization quantization(config);
    const ConfigFile entries = config.section("tensors");
    StoredTensors stored;
    for (const std::string& name : entries.keys()) {
      quantization.declared_encoding(name.substr(0, name.rfind('.')), 64, DType::bf16);
      stored.emplace(name, stored_tensor(name, entries.section(name)));
    }
    for (const auto& [name, presented] : quantization.assemble(stored)) {
      if (presented.tensor->encoding() != nullptr) read_in_two_pieces(*presented.tensor);
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
