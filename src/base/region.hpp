#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace assay {

// Zeroed memory that costs nothing until it is written, in huge pages where the system has them.
class Region {
 public:
  // `purpose` names the memory in an error.
  Region(int64_t bytes, std::string_view purpose);

  std::byte* data() const { return data_; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* mapping) const;
  };

  std::unique_ptr<void, Unmap> mapping_;
  std::byte* data_ = nullptr;
};

}  // namespace assay
