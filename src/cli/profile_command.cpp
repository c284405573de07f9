#include <filesystem>
#include <system_error>

#include "api/model_files.hpp"
#include "base/error.hpp"
#include "base/output_file.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "measure/profile/profiler.hpp"

namespace assay::cli {
namespace {

namespace fs = std::filesystem;

// Tries a file beside `path`, as writing it will, and leaves nothing behind.
void require_output(std::string_view flag, const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (!path.has_filename() || (fs::exists(status) && !fs::is_regular_file(status)))
    fail("{}: found \"{}\", which is not a file. Give a file's name.", flag, path.string());
  try {
    const OutputFile trial(path.string() + ".writable-check.tmp");
    if (trial.size() == 0) fs::remove(trial.path(), ignored);
  } catch (const Error& error) {
    fail("{}: found \"{}\", which cannot be written ({}). Give a file in a folder that you can write to.",
         flag, path.string(), error.what());
  }
}

void require_outputs(const ProfileOptions& options) {
  if (options.trace) require_output("--trace", *options.trace);
  if (options.html) require_output("--html", *options.html);
  const auto resolved = [](const fs::path& path) { return fs::weakly_canonical(fs::absolute(path)); };
  if (options.trace && options.html && resolved(*options.trace) == resolved(*options.html))
    fail("--trace and --html both name \"{}\". Give each its own file.", options.html->string());
}

}  // namespace

int run_profile(const ProfileOptions& options) {
  const BenchSettings settings{
      .warmups = options.warmup, .iterations = options.iterations, .progress = print_note};
  validate(settings);
  require_outputs(options);
  const Compute device = open_compute(options.compute);
  const ModelFiles model = fetch_model_files(*ModelSource::open(options.model, download_display()),
                                             options.compute.random_weights);

  Bench bench(*device.backend, settings);
  Profile profile = run_profiler(bench, model, device.engine,
                                 {options.prompt, options.generate, options.depth, options.batch});
  profile.model_name = options.model;

  // Files first, since a reader of the output that stops early ends the program.
  if (options.trace) replace_file(*options.trace, format_profile_trace(profile));
  if (options.html) replace_file(*options.html, format_profile_html(profile));
  print(options.json ? format_profile_json(profile, options.top) : format_profile_text(profile, options.top));
  return kExitDone;
}

}  // namespace assay::cli
