#include "base/region.hpp"

#include <sys/mman.h>

#include "base/byte_size.hpp"
#include "base/error.hpp"

namespace assay {

Region::Region(int64_t bytes, std::string_view purpose) {
  constexpr size_t kHugePage = size_t{2} << 20;
  size_t size = checked_sum(bytes, kHugePage, purpose);
  void* start =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED)
    fail_with_errno(fmt::format("cannot reserve {} for {}", format_bytes(bytes), purpose));
  mapping_ = {start, Unmap{size}};
  data_ = static_cast<std::byte*>(std::align(kHugePage, bytes, start, size));
#ifdef MADV_HUGEPAGE
  ::madvise(data_, bytes, MADV_HUGEPAGE);
#endif
}

void Region::Unmap::operator()(void* mapping) const { ::munmap(mapping, bytes); }

}  // namespace assay
