#include "api/public/backends.hpp"

#include "backends/cpu/cpu_backend.hpp"
#include "backends/reference/reference_backend.hpp"
#include "base/error.hpp"
#include "formats/untrusted_text.hpp"

namespace assay {

std::unique_ptr<Backend> open_backend(std::string_view origin, std::string_view name,
                                      std::optional<int> threads, const Fusions& fusions) {
  if (name == "cpu") return make_cpu_backend({.threads = threads, .fusions = fusions});
  if (name == "reference") return make_reference_backend();
  const bool is_known = name == "webgpu" || name == "cuda";
  fail("{}: found \"{}\", which {}. Use cpu or reference.", origin, excerpt(name),
       is_known ? "this build does not have" : "is not a known device");
}

}  // namespace assay
