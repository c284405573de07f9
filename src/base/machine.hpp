#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace assay {

// `root` is where /proc and /sys are found.

// The cores that this process may keep busy: its affinity, capped by the quotas of its cgroups.
int usable_cores(const std::filesystem::path& root = "/");
// Bytes that this process can still take without swapping or passing a cgroup's limit.
int64_t free_memory_bytes(const std::filesystem::path& root = "/");

int64_t peak_resident_bytes();
std::string processor_name();

struct CacheSizes {
  int64_t l2_bytes = 0;  // Of one core.
  int64_t l3_bytes = 0;  // Zero if there is none.
};
CacheSizes cache_sizes();

}  // namespace assay
