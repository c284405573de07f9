#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace assay::compute {

// Where sessions run. Copies share the device and its threads, and a session keeps what it needs of them. One
// thread at a time uses a device and its sessions.
class Device {
 public:
  // "cpu", or "reference", which is slow, sums in f64 and has one thread. By default the CPU uses all the
  // cores that the process may.
  explicit Device(std::string_view name = "cpu", std::optional<int> threads = std::nullopt);
  Device(const Device&) = default;
  Device& operator=(const Device&) = default;

  std::string name() const;
  int threads() const;

 private:
  friend struct Access;
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace assay::compute
