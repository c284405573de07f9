#pragma once

#include <stdexcept>
#include <string>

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

}  // namespace assay
