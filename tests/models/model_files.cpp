#include "models/model_files.hpp"

#include "base/json.hpp"
#include "support/files.hpp"

namespace assay::test {
namespace {

class HeldTensors final : public TensorStore {
 public:
  explicit HeldTensors(Tensors tensors) : tensors_(std::move(tensors)) {}

  std::vector<std::string> names() const override {
    std::vector<std::string> sorted;
    sorted.reserve(tensors_.size());
    for (const auto& entry : tensors_) sorted.push_back(entry.first);
    return sorted;
  }
  bool contains(std::string_view name) const override { return tensors_.contains(std::string(name)); }
  Tensor tensor(std::string_view name) const override { return tensors_.at(std::string(name)); }
  std::filesystem::path file_of(std::string_view /*name*/) const override { return "memory"; }

 private:
  Tensors tensors_;
};

}  // namespace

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

Checkpoint checkpoint_holding(Tensors tensors) {
  return Checkpoint(std::make_shared<HeldTensors>(std::move(tensors)));
}

ModelFiles with_tensors(const std::string& model, const Tensors& tensors, std::string_view changes) {
  return {config_of(model, changes), checkpoint_with(tensors)};
}

Tensors renamed(const Tensors& tensors, std::string_view from, std::string_view to) {
  Tensors result;
  for (const auto& [old_name, tensor] : tensors) {
    std::string name = old_name;
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
    result[name] = tensor;
  }
  return result;
}

std::function<void()> describing(const std::string& model, const std::string& changes) {
  return [=] { describe_decoder(config_of(model, changes)); };
}

std::function<void()> building(const ModelFiles& model) {
  return [=] { build_decoder(model, kSmallOptions); };
}

}  // namespace assay::test
