#include "measure/units.hpp"

#include <fmt/core.h>

#include <string_view>

#include "measure/limits.hpp"

namespace assay {

std::string format_number(double value) {
  const int decimals = value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string format_time(double us) {
  if (us >= 1e6) return format_number(us / 1e6) + " s";
  if (us >= 1e3) return format_number(us / 1e3) + " ms";
  return format_number(us) + " us";
}

std::string format_reading(const Reading& reading) {
  const std::string_view unit = reading.limit == Limit::int8_peak ? "GOP/s"
                                : is_bandwidth(reading.limit)     ? "GB/s"
                                                                  : "GFLOP/s";
  return fmt::format("{} {}", format_number(reading.per_s / 1e9), unit);
}

std::string format_machine(const DeviceInfo& device) {
  return fmt::format("{}, {}{}{} thread{}\n", device.hardware, device.isa, device.isa.empty() ? "" : ", ",
                     device.threads, device.threads == 1 ? "" : "s");
}

}  // namespace assay
