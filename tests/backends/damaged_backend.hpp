#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "graph/backend.hpp"

namespace assay::test {

struct Damage {
  std::function<void(Op&)> op = [](Op&) {};  // Applied to each node before compiling.
  std::function<void(std::vector<float>&)> output = [](std::vector<float>&) {};
  std::function<void(std::vector<int32_t>&)> integers = [](std::vector<int32_t>&) {};
  bool skips_page_copies = false;
};

std::unique_ptr<Backend> make_damaged_backend(std::unique_ptr<Backend> sound, Damage damage);

}  // namespace assay::test
