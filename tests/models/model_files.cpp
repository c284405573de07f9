#include "models/model_files.hpp"

#include "base/json.hpp"
#include "support/files.hpp"

namespace assay::test {

ConfigFile config_without(const std::string& model, std::initializer_list<const char*> keys,
                          std::string_view changes) {
  Json config = read_json_file(fixture("models") / model / "config.json");
  for (const char* key : keys) config.erase(key);
  config.update(parse_json(changes, "changes"));
  return {std::move(config), model + "/config.json"};
}

ConfigFile config_of(const std::string& model, std::string_view changes) {
  return config_without(model, {}, changes);
}

ModelFiles files_of(const std::string& model, std::string_view changes) {
  return {config_of(model, changes), Checkpoint::open(fixture("models") / model)};
}

Tensors tensors_of(const std::string& model) {
  const Checkpoint checkpoint = Checkpoint::open(fixture("models") / model);
  Tensors tensors;
  for (const std::string& name : checkpoint.names()) tensors[name] = checkpoint.tensor(name);
  return tensors;
}

Checkpoint checkpoint_with(const Tensors& tensors) {
  Json entries = Json::object();
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const std::vector<float> values = tensor->read_floats();
    const size_t begin = data.size();
    data.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
    entries[name] = {{"dtype", "F32"}, {"shape", tensor->shape()}, {"data_offsets", {begin, data.size()}}};
  }
  const std::string header = entries.dump();
  const uint64_t header_bytes = header.size();
  const std::string length(reinterpret_cast<const char*>(&header_bytes), sizeof(header_bytes));
  const TempFolder folder;
  folder.write("model.safetensors", length + header + data);
  return Checkpoint::open(folder.path());
}

}  // namespace assay::test
