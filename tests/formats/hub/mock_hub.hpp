#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "formats/hub/protocol.hpp"

namespace assay::test {

struct Call {
  std::string method;
  std::string path;
  hub::Headers headers;

  bool downloads(std::string_view file) const { return method == "GET" && path.ends_with(file); }
};

struct Reply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  size_t cut_at = std::string::npos;  // Body bytes after which the connection drops.
  bool stalls = false;                // Stays open and silent in place of dropping.
};

// A loopback server that answers as the hub does for the one repository "owner/model".
class MockHub {
 public:
  using Files = std::map<std::string, std::string>;
  using Fault = std::function<void(const Call&, Reply&)>;

  MockHub();
  ~MockHub();
  MockHub(const MockHub&) = delete;
  MockHub& operator=(const MockHub&) = delete;

  const std::string& url() const { return url_; }

  // Adds a commit, to which every branch then points.
  void publish(const std::string& commit, Files files);
  // Lets `fault` change each reply before it is sent.
  void set_fault(Fault fault);
  // The calls since this was last asked.
  std::vector<Call> take_calls();

  // While paused the server has no thread, and connections queue.
  void pause();
  void resume();

  // As the hub does: SHA-256 for weights, and git's SHA-1 for the rest.
  static std::string tag_of(const std::string& name, const std::string& contents);

 private:
  void serve(int connection);
  Reply answer(const Call& call) const;

  int listener_;
  std::string url_;
  std::jthread thread_;
  std::vector<int> stalled_;
  std::mutex mutex_;
  std::map<std::string, Files> commits_;
  std::string head_;
  Fault fault_;
  std::vector<Call> calls_;
};

// A loopback port that is ours and refuses every connection.
class ClosedPort {
 public:
  ClosedPort();
  ~ClosedPort();
  ClosedPort(const ClosedPort&) = delete;
  ClosedPort& operator=(const ClosedPort&) = delete;

  std::string url() const;

 private:
  int socket_;
};

}  // namespace assay::test
