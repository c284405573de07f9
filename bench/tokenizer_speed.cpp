// Loads a tokenizer, encodes a file once and prints the CPU seconds of each as JSON.
// bench/tokenizer_speed.py drives it.
//
//   tokenizer_speed TOKENIZER_JSON TEXT_FILE
//
// A NUL byte separates the file's documents, each of which is encoded by one call.

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/input_file.hpp"
#include "text/tokenizer/tokenizer.hpp"

namespace {

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void measure(const char* tokenizer_path, const char* text_path) {
  const std::string text = assay::read_file(text_path, int64_t{1} << 30);

  const double start = cpu_seconds();
  const auto tokenizer = assay::Tokenizer::from_file(tokenizer_path);
  const double loaded = cpu_seconds();
  size_t id_count = 0;
  int64_t id_sum = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find('\0', at), text.size());
    for (const assay::TokenId id : tokenizer.encode(std::string_view(text).substr(at, end - at))) {
      ++id_count;
      id_sum += id;
    }
    at = end + 1;
  }
  const double encoded = cpu_seconds();

  fmt::print("{{\"load_s\": {}, \"encode_s\": {}, \"id_count\": {}, \"id_sum\": {}}}\n", loaded - start,
             encoded - loaded, id_count, id_sum);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3) assay::fail("usage: tokenizer_speed TOKENIZER_JSON TEXT_FILE");
    measure(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
