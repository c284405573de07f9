#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/device.hpp"
#include "graph/backend.hpp"

namespace assay::cpu {

std::vector<Probe> make_probes(Limit limit, const std::shared_ptr<Device>& device);

}  // namespace assay::cpu
