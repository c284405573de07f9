#include "formats/model_source.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "formats/hub/hub_source.hpp"
#include "formats/hub/protocol.hpp"
#include "formats/untrusted_text.hpp"
#include "formats/weight_files.hpp"

namespace assay {
namespace {

namespace fs = std::filesystem;

constexpr const char* kForms = "Give a folder or a hub id, owner/name[@revision].";

bool holds_only_gguf(const fs::path& folder) {
  std::error_code ignored;
  for (const char* file : {"config.json", kWeightsFile, kShardIndexFile}) {
    if (fs::exists(folder / file, ignored)) return false;
  }
  return std::ranges::any_of(files_in(folder),
                             [](const std::string& file) { return file.ends_with(".gguf"); });
}

class FolderSource final : public ModelSource {
 public:
  explicit FolderSource(fs::path folder) : folder_(std::move(folder)) {}

  fs::path fetch(ModelPart part) override {
    // A folder of GGUF files has no config.json either, but that is not what the user needs to hear.
    if (part == ModelPart::config && holds_only_gguf(folder_))
      refuse_missing_weights(folder_.string(), files_in(folder_));
    return folder_;
  }

  bool is_present(ModelPart /*part*/) override { return true; }

  // A snapshot in the hub's cache is named after its commit.
  std::optional<std::string> commit() const override {
    std::error_code ignored;
    const fs::path folder = fs::canonical(folder_, ignored);
    std::string name = folder.filename().string();
    if (folder.parent_path().filename() != "snapshots" || !hub::is_commit(name)) return {};
    return name;
  }

 private:
  fs::path folder_;
};

[[noreturn]] void refuse_unknown_model(std::string_view model, const std::error_code& folder_error) {
  constexpr std::string_view kHubPage = "https://huggingface.co/";
  if (model.starts_with(kHubPage)) {
    fail("{}: a model on the hub goes by its id, owner/name. Leave out {}.", excerpt(model), kHubPage);
  }
  fail("{}: cannot open it as a folder ({}), and it is not a hub id. {}", excerpt(model),
       folder_error.message(), kForms);
}

}  // namespace

std::unique_ptr<ModelSource> ModelSource::open(std::string_view model, DownloadEvents events) {
  if (model.empty()) fail("the model's name is empty. {}", kForms);
  const fs::path path(model);
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return std::make_unique<FolderSource>(path);
  if (model.ends_with(".gguf"))
    fail("{}: GGUF is not supported. Use the model's safetensors instead.", excerpt(model));
  if (fs::exists(status)) {
    fail("{}: a file, but a model is a folder. Give the folder that holds it: {}", excerpt(model),
         path.has_parent_path() ? path.parent_path().string() : ".");
  }

  const std::optional<hub::ModelId> id = hub::parse_model_id(model);
  if (!id) refuse_unknown_model(model, error);
  const hub::Settings settings = hub::Settings::from_environment();
  try {
    return hub::open_model(*id, settings, std::move(events));
  } catch (const Error& hub_error) {
    if (model != id->repository) throw;
    fail("{} If you meant a folder, there is none at {}.", hub_error.what(),
         fs::absolute(path, error).string());
  }
}

}  // namespace assay
