#include "assay/device.hpp"

#include "api/public/access.hpp"
#include "api/public/internals.hpp"
#include "backends/cpu/cpu_backend.hpp"
#include "backends/reference/reference_backend.hpp"

namespace assay::compute {
namespace {

std::unique_ptr<Backend> open_backend(std::string_view name, std::optional<int> threads,
                                      const Fusions& fusions) {
  if (name == "cpu") return make_cpu_backend({.threads = threads, .fusions = fusions});
  if (name == "reference") return make_reference_backend();
  fail("device: found \"{}\", which this build does not have. Use cpu or reference.", name);
}

}  // namespace

Backend& Device::State::backend(bool fuse) {
  if (fuse) return *fusing;
  const DeviceInfo info = fusing->info();
  if (!unfused) unfused = open_backend(info.device, info.threads, Fusions{});
  return *unfused;
}

Device::Device(std::string_view name, std::optional<int> threads) : state_(std::make_shared<State>()) {
  state_->fusing = open_backend(name, threads, Fusions::all());
}

std::string Device::name() const { return state_->fusing->info().device; }
int Device::threads() const { return state_->fusing->info().threads; }

Backend& backend_of(const Device& device) { return *Access::state(device).fusing; }

}  // namespace assay::compute
