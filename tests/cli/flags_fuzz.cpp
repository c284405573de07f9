#include <string>
#include <string_view>

#include "api/policy.hpp"
#include "base/error.hpp"
#include "base/function_ref.hpp"
#include "cli/console.hpp"
#include "cli/flag_values.hpp"

namespace {

bool succeeds(assay::FunctionRef<void()> action) {
  try {
    action();
    return true;
  } catch (const assay::Error&) {
    return false;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  succeeds([&] { assay::cli::parse_integers("fuzz", text, 0); });
  succeeds([&] { assay::cli::parse_number("fuzz", text); });
  succeeds([&] { assay::cli::parse_size("fuzz", text); });
  succeeds([&] { assay::resolve_policy({.weights = std::string(text)}); });
  if (assay::cli::harmless(text).find('\x1B') != std::string::npos) __builtin_trap();
  return 0;
}
