#pragma once

#include <string>
#include <string_view>

namespace assay {

// `text`, made fit for a message: short, valid UTF-8 and free of control characters.
std::string excerpt(std::string_view text);

// Whether `name` is a relative path that cannot lead out of the folder to which it is joined.
bool stays_inside_folder(std::string_view name);

}  // namespace assay
