#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/byte_range.hpp"
#include "text/chat/jinja/budget.hpp"

namespace assay::jinja {

class Dict;
struct Statement;

struct Rendering {
  std::string text;
  std::vector<ByteRange> conversation_ranges;
};

// A template in the subset of Jinja that docs/chat-templates.md lists. Errors start with its name and a line.
// Any thread may render it.
class Template {
 public:
  Template(std::string_view source, std::string name);

  Rendering render(const Dict& variables, Limits limits = {}) const;

 private:
  std::string name_;
  std::shared_ptr<const std::vector<Statement>> body_;
};

}  // namespace assay::jinja
