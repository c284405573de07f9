#pragma once

#include <string>

#include "measure/report.hpp"

// Measurements, for people to read.
namespace assay {

// At least three significant digits, and never an exponent.
std::string format_number(double value);
std::string format_time(double us);
// Such as "32.0 GB/s".
std::string format_reading(const Reading& reading);
// One line, with its newline.
std::string format_machine(const DeviceInfo& device);

}  // namespace assay
