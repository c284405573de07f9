#pragma once

#include <ctime>

namespace assay {

// The present date and time, in the local zone.
inline std::tm local_calendar() {
  const std::time_t now = std::time(nullptr);
  std::tm calendar{};
  ::localtime_r(&now, &calendar);
  return calendar;
}

inline std::tm utc_calendar(std::time_t seconds_since_1970) {
  std::tm calendar{};
  ::gmtime_r(&seconds_since_1970, &calendar);
  return calendar;
}

}  // namespace assay
