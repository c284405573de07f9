#include "text/chat/jinja/time_format.hpp"

#include <charconv>
#include <optional>
#include <string>

#include "base/calendar.hpp"
#include "base/environment.hpp"
#include "base/error.hpp"
#include "formats/untrusted_text.hpp"
#include "text/chat/jinja/strings.hpp"

namespace assay::jinja {
namespace {

std::tm calendar_now() {
  const std::optional<std::string> epoch = environment_variable("SOURCE_DATE_EPOCH");
  if (!epoch) return local_calendar();
  constexpr std::time_t kYear10000 = 253'402'300'800;
  std::time_t seconds = -1;
  const char* end = epoch->data() + epoch->size();
  if (std::from_chars(epoch->data(), end, seconds).ptr != end || seconds < 0 || seconds >= kYear10000) {
    fail("SOURCE_DATE_EPOCH is '{}'. Set it to a count of seconds since 1970, or unset it",
         assay::excerpt(*epoch));
  }
  return utc_calendar(seconds);
}

// Not the C library's strftime, whose names follow the locale and whose flags vary by system.
std::optional<std::string> time_field(const std::tm& time, char code, bool padded) {
  static constexpr std::string_view kDays[] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                               "Thursday", "Friday", "Saturday"};
  static constexpr std::string_view kMonths[] = {"January",   "February", "March",    "April",
                                                 "May",       "June",     "July",     "August",
                                                 "September", "October",  "November", "December"};
  const auto number = [&](int value, int width = 2) {
    return fmt::format("{:0{}}", value, padded ? width : 1);
  };
  switch (code) {
    case 'Y':
      return number(time.tm_year + 1900);
    case 'y':
      return number(time.tm_year % 100);
    case 'm':
      return number(time.tm_mon + 1);
    case 'd':
      return number(time.tm_mday);
    case 'e':
      return fmt::format("{:{}}", time.tm_mday, padded ? 2 : 1);
    case 'j':
      return number(time.tm_yday + 1, 3);
    case 'w':
      return number(time.tm_wday, 1);
    case 'H':
      return number(time.tm_hour);
    case 'I':
      return number((time.tm_hour + 11) % 12 + 1);
    case 'M':
      return number(time.tm_min);
    case 'S':
      return number(time.tm_sec);
    case 'p':
      return time.tm_hour < 12 ? "AM" : "PM";
    case 'A':
      return std::string(kDays[time.tm_wday]);
    case 'a':
      return std::string(kDays[time.tm_wday].substr(0, 3));
    case 'B':
      return std::string(kMonths[time.tm_mon]);
    case 'b':
      return std::string(kMonths[time.tm_mon].substr(0, 3));
    case 'F':
      return fmt::format("{}-{:02}-{:02}", time.tm_year + 1900, time.tm_mon + 1, time.tm_mday);
    case 'T':
      return fmt::format("{:02}:{:02}:{:02}", time.tm_hour, time.tm_min, time.tm_sec);
    case 'Z':
    case 'z':
      return "";  // Python's datetime.now() has no zone.
    case '%':
      return "%";
    default:
      return std::nullopt;
  }
}

}  // namespace

Text format_now(const Text& pattern) {
  spend_steps(100);  // The system may look at its time zone file.
  const std::tm now = calendar_now();
  const std::string_view bytes = pattern.read();
  Text out;
  size_t done = 0;
  for (size_t percent = bytes.find('%'); percent != bytes.npos; percent = bytes.find('%', done)) {
    spend_steps(4);
    const bool padded = !bytes.substr(percent).starts_with("%-");
    const size_t code = percent + (padded ? 1 : 2);
    if (code == bytes.size()) fail("the time format '{}' ends in the middle of a field", excerpt(pattern));
    const std::optional<std::string> field = time_field(now, bytes[code], padded);
    if (!field) {
      fail("unsupported time format '{}'", pattern.slice(percent, character_at(bytes, code).end).read());
    }
    out.append(pattern.slice(done, percent)).append(*field, pattern.origin_at(code));
    done = code + 1;
  }
  return out.append(pattern.from(done));
}

}  // namespace assay::jinja
