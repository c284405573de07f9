#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace assay {

// What is wrong with a file, and what to do about it. Empty parts are left out of the message.
struct Fault {
  std::string file;
  std::string field;
  std::string found;
  std::string remedy;
};

// The only exception that the library throws.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : std::runtime_error(message) {}
  // Reads "FILE: FIELD: found FOUND. REMEDY".
  explicit Error(const Fault& fault);
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

// Throws "ACTION: " followed by the system's description of errno.
[[noreturn]] void fail_with_errno(std::string_view action);

// Arithmetic on untrusted sizes. An overflow is an error that names `what`.
int64_t checked_product(int64_t a, int64_t b, std::string_view what);
int64_t checked_sum(int64_t a, int64_t b, std::string_view what);

}  // namespace assay
