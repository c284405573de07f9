#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/output_file.hpp"
#include "formats/hub/http.hpp"
#include "formats/hub/model_id.hpp"
#include "formats/hub/protocol.hpp"
#include "formats/hub/settings.hpp"
#include "formats/model_source.hpp"

namespace assay::hub {

// The requests about one repository. Failures that may pass are retried; the rest are errors that say what
// to do. It knows nothing of the cache.
class Client {
 public:
  // Both of the `events` are set.
  Client(ModelId model, Settings settings, DownloadEvents events);

  // The commit to which the model's revision points.
  std::string resolve();
  // The same in one short attempt, for when the cache can stand in.
  std::string resolve_quickly();

  // Empty if the hub does not offer listings.
  std::optional<Listing> list(const std::string& revision);
  // Empty if the commit has no such file.
  std::optional<RemoteFile> find(const std::string& commit, const std::string& name);
  // Appends the part of the file that `out` lacks. Progress is reported short of the last byte.
  void download(const std::string& commit, const RemoteFile& file, OutputFile& out);
  // Fills `out` with the file's bytes from `offset`.
  void read(const std::string& commit, const RemoteFile& file, int64_t offset, std::span<std::byte> out);

 private:
  // Whether a redirect already says what the caller wants to know.
  using Suffices = bool (*)(const Headers&);

  Request file_request(const std::string& revision, std::string_view name) const;
  Response follow_redirects(Request request, Suffices suffices = nullptr);
  Response with_retries(const std::function<Response()>& attempt);
  // Waits before another attempt, or returns false if there is to be none.
  bool wait_to_retry(const Response& response, int failures) const;
  Response download_once(const std::string& commit, const RemoteFile& file, OutputFile& out);
  [[noreturn]] void refuse(const Response& response, std::string_view file = "") const;

  ModelId model_;
  Settings settings_;
  DownloadEvents events_;
  HttpSession session_;
  bool has_answered_ = false;
};

}  // namespace assay::hub
