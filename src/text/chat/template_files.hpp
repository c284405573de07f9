#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace assay {

struct TemplateSource {
  std::string text;
  std::string location;  // For error messages.
};

// A checkpoint folder's chat templates by name. One that has no name is "default".
std::map<std::string, TemplateSource> find_chat_templates(const std::filesystem::path& folder);

TemplateSource read_chat_template(const std::filesystem::path& file);

}  // namespace assay
