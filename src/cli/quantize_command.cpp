#include <fmt/core.h>

#include <utility>

#include "base/byte_size.hpp"
#include "base/json.hpp"
#include "base/terminal.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace assay::cli {
namespace {

// A bar on a terminal, and elsewhere a line for each tenth.
QuantizeResult quantize_with_progress(const QuantizeRequest& request) {
  constexpr int64_t kLines = 10;
  ProgressBar bar;
  int64_t last_line = -1;
  return quantize_model(request, download_display(), [&](int64_t done, int64_t total) {
    const std::string detail = fmt::format("{} of {}", format_bytes(done), format_bytes(total));
    bar.show("quantizing", static_cast<double>(done) / static_cast<double>(total), detail);
    const int64_t line = done * kLines / total;
    if (!is_terminal(Stream::error) && std::exchange(last_line, line) != line)
      print_note("quantized " + detail);
  });
}

}  // namespace

int run_quantize(const QuantizeOptions& options) {
  const QuantizeResult result = quantize_with_progress(options.request);
  const std::string folder = options.request.destination.string();
  const double bits = 8 * static_cast<double>(result.written_bytes) / static_cast<double>(result.parameters);
  if (options.json) {
    print_json({{"folder", folder},
                {"weights", result.weights},
                {"parameters", result.parameters},
                {"source_bytes", result.source_bytes},
                {"written_bytes", result.written_bytes},
                {"bits_per_weight", bits}});
  } else {
    print(fmt::format("wrote {} as {}: {} from {}, at {:.2f} bits a weight\n", folder, result.weights,
                      format_bytes(result.written_bytes), format_bytes(result.source_bytes), bits));
  }
  return kExitDone;
}

}  // namespace assay::cli
