#include "formats/gguf/file_names.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.hpp"
#include "formats/lower_case.hpp"

namespace assay::gguf {
namespace {

constexpr std::string_view kSuffix = ".gguf";

// STEM-00001-of-00003.gguf, or just STEM.gguf.
struct NameParts {
  std::string_view stem;
  unsigned split = 1;
  unsigned splits = 1;
};

std::optional<unsigned> parse_digits(std::string_view digits) {
  unsigned number = 0;
  const char* end = digits.data() + digits.size();
  return std::from_chars(&digits[0], end, number).ptr == end ? std::optional(number) : std::nullopt;
}

NameParts parse_name(std::string_view name) {
  constexpr size_t kNumbering = std::string_view("-00001-of-00003").size();
  if (!has_gguf_suffix(name)) return {name};
  name.remove_suffix(kSuffix.size());
  if (name.size() < kNumbering) return {name};
  const std::string_view numbering = name.substr(name.size() - kNumbering);
  const auto split = parse_digits(numbering.substr(1, 5));
  const auto splits = parse_digits(numbering.substr(10));
  if (numbering[0] != '-' || numbering.substr(6, 4) != "-of-" || !split || !splits) return {name};
  return {name.substr(0, name.size() - kNumbering), *split, *splits};
}

bool starts_a_model(const std::string& file) {
  const std::string name = lower_case(std::string_view(file).substr(file.rfind('/') + 1));
  // macOS leaves `._NAME` files beside those that it copies.
  return has_gguf_suffix(name) && parse_name(name).split == 1 && !name.starts_with('.') &&
         name.find("mmproj") == std::string::npos && !name.starts_with("imatrix") &&
         !name.ends_with(".imatrix.gguf");
}

bool ends_in_tag(const std::string& file, std::string_view tag) {
  const std::string stem = "/" + lower_case(parse_name(file).stem);
  return stem.size() > tag.size() && stem.ends_with(lower_case(tag)) &&
         std::string_view("/-._").find(stem[stem.size() - tag.size() - 1]) != std::string_view::npos;
}

}  // namespace

bool has_gguf_suffix(std::string_view name) { return lower_case(name).ends_with(kSuffix); }

std::vector<std::string> split_names(const std::string& first) {
  const NameParts parts = parse_name(first);
  std::vector<std::string> names = {first};
  for (unsigned split = 2; parts.split == 1 && split <= parts.splits; ++split) {
    names.push_back(fmt::format("{}-{:05}-of-{:05}{}", parts.stem, split, parts.splits,
                                first.substr(first.size() - kSuffix.size())));
  }
  return names;
}

std::vector<std::string> model_files(std::vector<std::string> files) {
  std::erase_if(files, [](const std::string& file) { return !starts_a_model(file); });
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> matching_files(const std::vector<std::string>& files, std::string_view tag) {
  if (has_gguf_suffix(tag) && std::ranges::find(files, tag) != files.end()) return {std::string(tag)};
  std::vector<std::string> matches = model_files(files);
  std::erase_if(matches, [&](const std::string& file) { return !tag.empty() && !ends_in_tag(file, tag); });
  return matches;
}

}  // namespace assay::gguf
