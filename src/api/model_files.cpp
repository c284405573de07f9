#include "api/model_files.hpp"

#include "formats/folder.hpp"

namespace assay {

ConfigFile fetch_config(ModelSource& source) {
  return ConfigFile::read(source.fetch(ModelPart::config) / "config.json");
}

GenerationDefaults fetch_generation_defaults(ModelSource& source, const ConfigFile& config,
                                             DefaultsScope scope) {
  const std::filesystem::path path = source.fetch(ModelPart::config) / "generation_config.json";
  return read_generation_defaults(
      config, has_entry(path) ? std::optional(ConfigFile::read(path)) : std::nullopt, scope);
}

ModelFiles fetch_model_files(ModelSource& source, bool random_weights) {
  ModelFiles files = {.config = fetch_config(source)};
  describe_decoder(files.config);
  if (!random_weights) files.checkpoint = Checkpoint::open(source.fetch(ModelPart::weights));
  return files;
}

}  // namespace assay
