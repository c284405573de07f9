#include "formats/hub/mock_hub.hpp"

#include <netinet/in.h>
#include <openssl/evp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <sstream>
#include <utility>

#include "base/error.hpp"

namespace assay::test {
namespace {

int bound_socket() {
  const int descriptor = ::socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  if (::bind(descriptor, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) fail_with_errno("bind");
  return descriptor;
}

std::string url_of(int descriptor) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  ::getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size);
  return "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

Call read_call(int connection) {
  std::string text;
  std::array<char, 4096> buffer{};
  while (!text.ends_with("\r\n\r\n")) {
    const ssize_t count = ::read(connection, buffer.data(), buffer.size());
    if (count <= 0) break;
    text.append(buffer.data(), count);
  }
  Call call;
  std::istringstream lines(text);
  lines >> call.method >> call.path;
  for (std::string line; std::getline(lines, line);) call.headers.add_line(line);
  return call;
}

// What follows `marker` in `path`, or nothing.
std::string after(const std::string& path, std::string_view marker) {
  const size_t at = path.find(marker);
  return at == std::string::npos ? "" : path.substr(at + marker.size());
}

Reply not_found(const char* code) { return {.status = 404, .headers = {{"X-Error-Code", code}}}; }

}  // namespace

MockHub::MockHub() : listener_(bound_socket()), url_(url_of(listener_)) {
  if (::listen(listener_, 16) != 0) fail_with_errno("listen");
  resume();
}

MockHub::~MockHub() {
  pause();
  for (const int connection : stalled_) ::close(connection);
  ::close(listener_);
}

void MockHub::pause() { thread_ = {}; }

void MockHub::resume() {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      pollfd waiting{.fd = listener_, .events = POLLIN};
      if (::poll(&waiting, 1, 10) > 0) serve(::accept(listener_, nullptr, nullptr));
    }
  });
}

void MockHub::publish(const std::string& commit, Files files) {
  const std::lock_guard lock(mutex_);
  commits_[commit] = std::move(files);
  head_ = commit;
}

void MockHub::set_fault(Fault fault) {
  const std::lock_guard lock(mutex_);
  fault_ = std::move(fault);
}

std::vector<Call> MockHub::take_calls() {
  const std::lock_guard lock(mutex_);
  return std::exchange(calls_, {});
}

void MockHub::serve(int connection) {
  const Call call = read_call(connection);
  Reply reply;
  {
    const std::lock_guard lock(mutex_);
    calls_.push_back(call);
    reply = answer(call);
    if (fault_) fault_(call, reply);
  }
  std::string text = fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\nContent-Length: {}\r\n",
                                 reply.status, reply.body.size());
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  text += "\r\n";
  if (call.method != "HEAD") text += reply.body.substr(0, reply.cut_at);
  if (call.method != "HEAD" || !reply.stalls) ::send(connection, text.data(), text.size(), MSG_NOSIGNAL);
  if (reply.stalls) {
    stalled_.push_back(connection);
  } else {
    ::close(connection);
  }
}

Reply MockHub::answer(const Call& call) const {
  const std::string listed = after(call.path, "/api/models/owner/model/revision/");
  const std::string resolved = after(call.path, "/owner/model/resolve/");
  if (listed.empty() && resolved.empty()) return not_found("RepoNotFound");
  const std::string revision = listed + resolved.substr(0, resolved.find('/'));
  const auto commit = commits_.find(revision == "main" || revision == "refs%2Fpr%2F1" ? head_ : revision);
  if (commit == commits_.end()) return not_found("RevisionNotFound");

  if (!listed.empty()) {
    std::string siblings;
    for (const auto& [name, contents] : commit->second) {
      siblings += fmt::format(R"({}{{"rfilename": "{}"}})", siblings.empty() ? "" : ",", name);
    }
    return {.body = fmt::format(R"({{"sha": "{}", "siblings": [{}]}})", commit->first, siblings)};
  }

  const auto file = commit->second.find(after(resolved, "/"));
  Reply reply = not_found("EntryNotFound");
  if (file != commit->second.end()) {
    reply = {.headers = {{"ETag", "W/\"" + tag_of(file->first, file->second) + "\""}}, .body = file->second};
    if (const std::string range = after(std::string(call.headers["range"]), "bytes="); !range.empty()) {
      reply.status = 206;
      const size_t first = std::stoul(range);
      const size_t last = range.ends_with('-') ? reply.body.size() - 1 : std::stoul(after(range, "-"));
      reply.headers["Content-Range"] = fmt::format("bytes {}-{}/{}", first, last, reply.body.size());
      reply.body = reply.body.substr(first, last + 1 - first);
    }
  }
  reply.headers["X-Repo-Commit"] = commit->first;
  return reply;
}

std::string MockHub::tag_of(const std::string& name, const std::string& contents) {
  const bool is_large = name.ends_with(".safetensors");
  const std::string hashed =
      is_large ? contents : "blob " + std::to_string(contents.size()) + '\0' + contents;
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned length = 0;
  EVP_Digest(hashed.data(), hashed.size(), sum.data(), &length, is_large ? EVP_sha256() : EVP_sha1(),
             nullptr);
  std::string hex;
  for (unsigned i = 0; i < length; ++i) hex += fmt::format("{:02x}", sum[i]);
  return hex;
}

ClosedPort::ClosedPort() : socket_(bound_socket()) {}
ClosedPort::~ClosedPort() { ::close(socket_); }
std::string ClosedPort::url() const { return url_of(socket_); }

}  // namespace assay::test
