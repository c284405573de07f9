#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// What `bench --json` or `profile --json` printed, as far as a comparison needs it.
namespace assay {

struct SavedReading {
  std::string limit;               // Such as "l2 bandwidth". Empty if the file does not say.
  std::vector<double> giga_per_s;  // Every reading that the file has, each above zero.
};

struct SavedLimits {
  SavedReading bandwidth;
  SavedReading peak;
};

struct SavedRow {
  std::string name;
  std::string device;
  std::vector<double> samples_us;  // At least one, and all above zero.
  double bytes = 0;
  double flops = 0;
  SavedLimits limits;
  // How many spans of the clock a sample adds up. Below 1 if it is the mean of calls that were timed
  // together.
  double spans = 1;
};

struct SavedMachine {
  std::string cpu;
  std::string isa;
  double threads = 0;
  SavedLimits limits;
};

struct SavedRun {
  std::string file;
  SavedMachine machine;
  std::vector<SavedRow> rows;
};

// Unknown keys are ignored. An error names the file and the field.
SavedRun parse_saved_run(std::string_view text, std::string file);
SavedRun read_saved_run(const std::filesystem::path& path);

}  // namespace assay
