// On any text, the scanners match where Oniguruma does and Unicode normalization is idempotent.

#include <cstdlib>
#include <vector>

#include "base/utf8.hpp"
#include "text/tokenizer/regex.hpp"
#include "text/tokenizer/scanners.hpp"
#include "text/tokenizer/unicode_forms.hpp"

namespace assay::tokenization {
namespace {

std::vector<ByteRange> matches(const Pattern& pattern, std::string_view text) {
  RegexBudget budget;
  std::vector<ByteRange> found;
  pattern.for_each_match(text, budget, [&](ByteRange match) { found.push_back(match); });
  return found;
}

std::string normalized(std::string_view text, UnicodeForm form) {
  std::string out;
  size_t copied = 0;
  normalize_unicode(text, form, [&](ByteRange range, std::string_view replacement) {
    out.append(text, copied, range.begin - copied).append(replacement);
    copied = range.end;
  });
  return out.append(text, copied);
}

void check(std::string_view text) {
  for (const std::string_view regex : {kGpt2Regex, kLlama3Regex, kQwenRegex, kFalconRegex}) {
    if (matches(*scanner_for(regex), text) != matches(*compile_regex(regex, "fuzz"), text)) std::abort();
  }
  for (const UnicodeForm form : {UnicodeForm{.compose = true}, UnicodeForm{.compatibility = true}}) {
    const std::string once = normalized(text, form);
    if (normalized(once, form) != once) std::abort();
  }
}

}  // namespace
}  // namespace assay::tokenization

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  assay::tokenization::check(assay::repair_utf8({reinterpret_cast<const char*>(data), size}));
  return 0;
}
