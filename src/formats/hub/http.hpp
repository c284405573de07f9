#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/hub/protocol.hpp"

namespace assay::hub {

struct Response {
  int status = 0;  // Zero if no answer came.
  Headers headers;
  std::string redirect;  // An absolute URL, if the answer is a redirect.
  std::string failure;   // Why the exchange ended early; empty if it did not.
  bool failure_may_pass = false;

  bool is_success() const { return status >= 200 && status < 300; }
};

struct Request {
  std::string url;
  std::vector<std::string> headers;
  // Receives a successful response's body in pieces, and returns false to hang up. Without it, this is a
  // HEAD request.
  std::function<bool(const Response&, std::string_view)> on_body;
  // The longest silence.
  std::chrono::milliseconds timeout{};
};

// Sends one request at a time over connections that it keeps open. It follows no redirect, and uses the
// proxy that the environment names.
class HttpSession {
 public:
  HttpSession(std::string ca_file, std::string ca_folder);

  // A network failure is reported in the result. What `on_body` throws passes through.
  Response send(const Request& request);

 private:
  std::unique_ptr<void, void (*)(void*)> curl_;
  std::string ca_file_;
  std::string ca_folder_;
};

// "scheme://host[:port]", without any password or the scheme's default port. Empty if `url` is malformed.
std::string origin_of(const std::string& url);

}  // namespace assay::hub
