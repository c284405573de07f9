#pragma once

#include "api/prompts.hpp"
#include "cli/options.hpp"

namespace assay::cli {

inline PromptStyle prompt_style(const GenerateOptions& options, bool raw = false) {
  return {.raw = raw, .system = options.system, .thinking = options.thinking};
}

// A flag that was given and that only a chat template can obey, or null.
inline const char* prompt_style_flag(const GenerateOptions& options) {
  if (options.system) return "--system";
  if (options.thinking) return *options.thinking ? "--think" : "--no-think";
  return nullptr;
}

}  // namespace assay::cli
