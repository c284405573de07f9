#pragma once

#include "cli/options.hpp"

// Each command returns the exit status, or throws an Error.
namespace assay::cli {

inline constexpr int kExitDone = 0;
inline constexpr int kExitVerdictFailed = 1;
inline constexpr int kExitError = 2;

int run_prompt(const RunOptions& options);
int run_batch(const RunOptions& options);
int run_chat(const ChatOptions& options);
int run_score(const ScoreOptions& options);
int run_tokenize(const TokenizeOptions& options);
int run_inspect(const InspectOptions& options);
int run_quantize(const QuantizeOptions& options);
int run_bench(const BenchOptions& options);
int run_profile(const ProfileOptions& options);
int run_compare(const CompareOptions& options);
int run_check(const CheckOptions& options);

}  // namespace assay::cli
