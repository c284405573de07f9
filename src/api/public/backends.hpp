#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "graph/backend.hpp"
#include "graph/fusion.hpp"

namespace assay {

// The back end of a device's name. `origin` is the flag or the argument that gave the name.
std::unique_ptr<Backend> open_backend(std::string_view origin, std::string_view name,
                                      std::optional<int> threads, const Fusions& fusions = Fusions::all());

}  // namespace assay
