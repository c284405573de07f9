#include "api/model_files.hpp"

#include "formats/folder.hpp"
#include "formats/gguf/gguf_model.hpp"

namespace assay {

ConfigFile fetch_config(ModelSource& source) {
  if (const auto gguf = source.fetch_gguf(ModelPart::config)) return gguf->config();
  return ConfigFile::read(source.fetch(ModelPart::config) / "config.json");
}

GenerationDefaults fetch_generation_defaults(ModelSource& source, const ConfigFile& config,
                                             DefaultsScope scope) {
  if (source.fetch_gguf(ModelPart::config)) return read_generation_defaults(config, std::nullopt, scope);
  const std::filesystem::path path = source.fetch(ModelPart::config) / "generation_config.json";
  return read_generation_defaults(
      config, has_entry(path) ? std::optional(ConfigFile::read(path)) : std::nullopt, scope);
}

std::optional<Checkpoint> preview_checkpoint(ModelSource& source) {
  const auto gguf = source.fetch_gguf(ModelPart::config);
  return gguf ? std::optional(gguf->checkpoint()) : std::nullopt;
}

ModelFiles fetch_model_files(ModelSource& source, bool random_weights) {
  ModelFiles files = {.config = fetch_config(source)};
  describe_decoder(files.config);
  if (random_weights) return files;
  // A GGUF file's header also tells of tensors that are missing or of an unsupported type.
  if (!source.is_present(ModelPart::weights)) files.checkpoint = preview_checkpoint(source);
  if (files.checkpoint) build_decoder(files, {.context = 1, .page_tokens = 1});
  const auto gguf = source.fetch_gguf(ModelPart::weights);
  files.checkpoint = gguf ? gguf->checkpoint() : Checkpoint::open(source.fetch(ModelPart::weights));
  return files;
}

}  // namespace assay
