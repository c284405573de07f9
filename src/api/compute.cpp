#include "api/compute.hpp"

#include "backends/cpu/cpu_backend.hpp"
#include "backends/reference/reference_backend.hpp"
#include "base/error.hpp"
#include "formats/untrusted_text.hpp"

namespace assay {
namespace {

std::unique_ptr<Backend> make_backend(const ComputeOptions& options) {
  if (options.device == "cpu") return make_cpu_backend({.threads = options.threads});
  if (options.device == "reference") return make_reference_backend();
  const bool is_known = options.device == "webgpu" || options.device == "cuda";
  fail("--device: found \"{}\", which {}. Use cpu or reference.", excerpt(options.device),
       is_known ? "this build does not have" : "is not a known device");
}

}  // namespace

Compute open_compute(const ComputeOptions& options) {
  const Policy policy = resolve_policy(options.policy);
  return {.backend = make_backend(options),
          .policy = policy,
          .engine = {.kv = policy.kv,
                     .activations = policy.activations,
                     .memory_bytes = options.memory_bytes,
                     .context = options.context,
                     .prefill_chunk = options.prefill_chunk}};
}

}  // namespace assay
