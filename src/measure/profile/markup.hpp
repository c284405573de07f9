#pragma once

#include <string>
#include <string_view>

namespace assay {

// `text` as the content of an HTML or SVG element, or of a quoted attribute. Like an excerpt in a message, it
// is short, valid UTF-8 and free of control characters.
std::string escape_markup(std::string_view text);

// The CSS class that sets --role to a role's colour.
std::string role_class(std::string_view role);

// Pieces of SVG. They escape text, but not `classes`.
std::string svg_line(std::string_view classes, double x1, double y1, double x2, double y2);
std::string svg_text(std::string_view classes, double x, double y, std::string_view text, double degrees = 0);
std::string svg_chart(std::string_view description, double width, double height, std::string_view pieces);

}  // namespace assay
