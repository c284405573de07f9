#include "formats/quantized/raw_checkpoint.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/input_file.hpp"
#include "formats/folder.hpp"
#include "formats/safetensors.hpp"
#include "support/files.hpp"

namespace assay::test {

RawCheckpoint RawCheckpoint::with_settings(std::string_view settings) {
  return {.files = {{"config.json", fmt::format(R"({{"quantization_config": {}}})", settings)}}};
}

RawCheckpoint RawCheckpoint::of(const std::string& model) {
  const std::filesystem::path folder = fixture("quantized") / model;
  RawCheckpoint raw;
  for (const std::string& name : files_in(folder)) {
    if (name.ends_with("config.json")) raw.files[name] = read_file(folder / name, 1 << 20);
  }
  const SafetensorsFile file(folder / "model.safetensors");
  for (const auto& [name, entry] : file.entries()) {
    RawTensor& tensor =
        raw.tensors[name] = {entry.dtype, entry.shape, std::string(entry.end - entry.begin, '\0')};
    file.stored(name).read(0, std::as_writable_bytes(std::span(tensor.bytes)));
  }
  return raw;
}

Checkpoint RawCheckpoint::open() const {
  std::string header = R"({"__metadata__":{})";
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name, tensor.dtype,
                          fmt::join(tensor.shape, ","), data.size(), data.size() + tensor.bytes.size());
    data += tensor.bytes;
  }
  header += '}';
  const TempFolder folder;
  folder.write("model.safetensors", raw_tensor<uint64_t>("", {}, {header.size()}).bytes + header + data);
  for (const auto& [name, contents] : files) folder.write(name, contents);
  return Checkpoint::open(folder.path());
}

}  // namespace assay::test
