#include "measure/profile/markup.hpp"

#include <fmt/core.h>

#include "formats/untrusted_text.hpp"

namespace assay {

std::string escape_markup(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  std::string escaped;
  for (const char c : excerpt(text)) {
    escaped += kSpecial.find(c) == std::string_view::npos ? std::string(1, c) : fmt::format("&#{};", int{c});
  }
  return escaped;
}

std::string role_class(std::string_view role) { return "role-" + escape_markup(role); }

std::string svg_line(std::string_view classes, double x1, double y1, double x2, double y2) {
  return fmt::format(R"(<line class="{}" x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}"/>)", classes, x1, y1,
                     x2, y2);
}

std::string svg_text(std::string_view classes, double x, double y, std::string_view text, double degrees) {
  return fmt::format("<text class=\"{}\" transform=\"translate({:.1f} {:.1f}) rotate({:.1f})\">{}</text>\n",
                     classes, x, y, degrees, escape_markup(text));
}

std::string svg_chart(std::string_view description, double width, double height, std::string_view pieces) {
  return fmt::format(
      R"(<div class="scroll"><svg role="img" aria-label="{}" viewBox="0 0 {} {}">{}</svg></div>)",
      escape_markup(description), width, height, pieces);
}

}  // namespace assay
