#pragma once

#include <string>
#include <string_view>
#include <vector>

// Which of a folder's or a repository's files make up a GGUF model.
namespace assay::gguf {

bool has_gguf_suffix(std::string_view name);

// The names of all splits, given that of the first. A file that is not a first split stands alone.
std::vector<std::string> split_names(const std::string& first);

// One file for each model among `files`, sorted: later splits, vision projectors and importance matrices are
// left out.
std::vector<std::string> model_files(std::vector<std::string> files);

// Those of model_files(files) whose names end in `tag`, such as Q4_K_M, in either case. A whole name picks
// just that file, and an empty tag picks all.
std::vector<std::string> matching_files(const std::vector<std::string>& files, std::string_view tag);

}  // namespace assay::gguf
