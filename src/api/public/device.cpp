#include "assay/device.hpp"

#include "api/public/access.hpp"
#include "api/public/backends.hpp"
#include "api/public/internals.hpp"

namespace assay::compute {

Backend& Device::State::backend(bool fuse) {
  if (fuse) return *fusing;
  const DeviceInfo info = fusing->info();
  if (!unfused) unfused = open_backend("device", info.device, info.threads, Fusions{});
  return *unfused;
}

Device::Device(std::string_view name, std::optional<int> threads) : state_(std::make_shared<State>()) {
  state_->fusing = open_backend("device", name, threads);
}

std::string Device::name() const { return state_->fusing->info().device; }
int Device::threads() const { return state_->fusing->info().threads; }

Backend& backend_of(const Device& device) { return *Access::state(device).fusing; }

}  // namespace assay::compute
