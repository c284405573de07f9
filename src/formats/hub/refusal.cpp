#include "formats/hub/refusal.hpp"

#include <fmt/core.h>

#include "formats/untrusted_text.hpp"

namespace assay::hub {

std::string explain_refusal(const Response& response, const ModelId& model, const Settings& settings) {
  const std::string hub = origin_of(settings.endpoint);
  if (!response.failure.empty()) {
    return fmt::format("{} {}: {}. Check the network and the proxy settings, then try again.",
                       response.is_success() ? "lost the connection to" : "cannot reach", hub,
                       response.failure);
  }
  const std::string_view code = response.headers["x-error-code"];
  const std::string_view message = response.headers["x-error-message"];
  const std::string status =
      fmt::format("HTTP {}{}{}", response.status, message.empty() ? "" : ": ", excerpt(message));
  const bool has_token = !settings.token.empty();
  const std::string access =
      has_token ? fmt::format("make sure that the token in {} has access", settings.token_origin)
                : "set HF_TOKEN to a token that has access";

  if (code == "GatedRepo") {
    return fmt::format("the model is gated. Accept its terms at {}/{} and {}.", hub, model.repository,
                       access);
  }
  if (code == "RevisionNotFound") {
    return fmt::format("the revision \"{}\" was not found. Give a branch, a tag or a whole commit hash.",
                       excerpt(model.revision));
  }
  if (code == "EntryNotFound")
    return fmt::format("the file was not found on {}. The model is incomplete.", hub);
  if (response.status == 401 && has_token && code != "RepoNotFound") {
    return fmt::format("{} rejected the token in {} ({}). Replace it, or remove it if the model is public.",
                       hub, settings.token_origin, status);
  }
  // To a stranger the hub answers 401 for a missing model, so as not to reveal which private ones exist.
  if (response.status == 401 || response.status == 404) {
    return fmt::format("not found on {}. Check the spelling; if the model is private, {}.", hub, access);
  }
  if (response.status == 403) {
    return fmt::format(
        "{} refused the request ({}). A mirror or proxy may not offer this model; otherwise {}.", hub, status,
        access);
  }
  if (response.status == 429) {
    const auto wait = requested_wait(response.headers);
    return fmt::format("{} limits the rate of requests ({}). Try again {}{}.", hub, status,
                       wait ? fmt::format("in {} s", wait->count()) : "later",
                       has_token ? "" : ", or set HF_TOKEN");
  }
  return fmt::format("{} failed ({}). Try again later.", hub, status);
}

}  // namespace assay::hub
