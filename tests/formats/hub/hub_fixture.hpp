#pragma once

#include <cstdlib>
#include <map>
#include <optional>

#include "base/input_file.hpp"
#include "base/random.hpp"
#include "formats/hub/hub_source.hpp"
#include "formats/hub/mock_hub.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace assay::test {

inline constexpr size_t kWeightBytes = 600'000;

inline std::string contents_of(const std::filesystem::path& path) { return read_file(path, 1 << 24); }

// A mock hub with one small model, an empty cache, and none of the user's variables.
class HubTest : public testing::Test {
 protected:
  using Words = std::initializer_list<std::string_view>;

  HubTest() {
    for (const char* name :
         {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "HF_TOKEN",
          "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_OFFLINE",
          "TRANSFORMERS_OFFLINE", "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT", "SSL_CERT_FILE",
          "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NO_PROXY"}) {
      set_variable(name, std::nullopt);
    }
    set_variable("no_proxy", "*");
    set_variable("HOME", home.path());
    set_variable("HF_ENDPOINT", server.url());
    settings = hub::Settings::from_environment();
    settings.first_retry_delay = std::chrono::milliseconds(1);
    settings.refresh_timeout = settings.metadata_timeout;  // A busy machine is not a silent hub.
    for (size_t i = 0; i < kWeightBytes; ++i) weights += static_cast<char>(random_bits(1, i));
    files = {{"config.json", "{}"},
             {"generation_config.json", "{ }"},
             {"tokenizer.json", "[1]"},
             {"tokenizer_config.json", "[2]"},
             {"additional_chat_templates/tool_use.jinja", "tools"},
             {"model.safetensors", weights},
             {"pytorch_model.bin", "pickle"}};
    server.publish(first_commit, files);
  }

  ~HubTest() override {
    server.pause();
    for (const auto& [name, value] : saved_variables_) assign(name, value);
  }

  void set_variable(const std::string& name, const std::optional<std::string>& value) {
    saved_variables_.try_emplace(name, environment_variable(name.c_str()));
    assign(name, value);
  }

  std::unique_ptr<ModelSource> open(std::string_view id = "owner/model") {
    return hub::open_model(hub::parse_model_id(id).value(), settings, events);
  }

  std::filesystem::path fetch_all(std::string_view id = "owner/model") {
    const auto source = open(id);
    source->fetch(ModelPart::config);
    source->fetch(ModelPart::tokenizer);
    return source->fetch(ModelPart::weights);
  }

  testing::AssertionResult fetch_fails(Words words, std::string_view id = "owner/model") {
    return refuses([&] { fetch_all(id); }, words);
  }
  bool fetches_right_weights() { return contents_of(fetch_all() / "model.safetensors") == weights; }

  // Applies `fault` to the next `times` downloads of the weights.
  void break_weights(int times, const std::function<void(Reply&)>& fault) {
    server.set_fault([=](const Call& call, Reply& reply) mutable {
      if (call.downloads("model.safetensors") && times-- > 0) fault(reply);
    });
  }

  void answer_all_with(const Reply& fixed) {
    server.set_fault([=](const Call&, Reply& reply) { reply = fixed; });
  }

  // The Range header of each download of the weights since the calls were last taken.
  std::vector<std::string> weight_ranges() {
    std::vector<std::string> ranges;
    for (const Call& call : server.take_calls()) {
      if (call.downloads("model.safetensors")) ranges.emplace_back(call.headers["range"]);
    }
    return ranges;
  }

  std::filesystem::path repository() const { return settings.cache / "models--owner--model"; }
  std::filesystem::path snapshot() const { return repository() / "snapshots" / first_commit; }
  std::filesystem::path blob() const {
    return repository() / "blobs" / MockHub::tag_of("model.safetensors", weights);
  }
  std::filesystem::path partial() const { return blob().string() + ".incomplete"; }
  bool weights_look_complete() const {
    return exists(blob()) || is_symlink(snapshot() / "model.safetensors");
  }

  const std::string first_commit = std::string(40, 'a');
  const std::string next_commit = std::string(40, 'b');
  TempFolder home;
  MockHub server;
  hub::Settings settings;
  std::string weights;
  MockHub::Files files;
  std::string notices;
  DownloadEvents events{.notice = [this](std::string_view message) { notices.append(message) += '\n'; }};

 private:
  static void assign(const std::string& name, const std::optional<std::string>& value) {
    value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
  }

  std::map<std::string, std::optional<std::string>> saved_variables_;
};

}  // namespace assay::test
