#pragma once

// A parsed template.

#include <optional>
#include <variant>
#include <vector>

#include "text/chat/jinja/operators.hpp"
#include "text/chat/jinja/value.hpp"

namespace assay::jinja {

struct Expression {
  // Each comment lists the operands.
  enum class Kind {
    literal,      // None: `value`.
    variable,     // None: `name`.
    list,         // The items.
    tuple,        // The items.
    dict,         // Key, value, key, value...
    attribute,    // The object, of which `name` is read.
    item,         // The object and the key.
    slice,        // The object, start, stop and step.
    call,         // The callee, then arguments.
    filter,       // The subject, then arguments for the filter `name`.
    test,         // The subject, then arguments for the test `name`.
    negative,     // One.
    logical_not,  // One.
    logical_and,  // Two.
    logical_or,   // Two.
    binary,       // Two, for the one entry of `operators`.
    comparison,   // One more than `operators`, as in `a < b <= c`.
    conditional,  // The result, the condition and the other result.
    block_text,   // None: what the body of a `set` or `filter` block wrote.
    // Only as arguments, each with one operand: `name=x`, `*x` and `**x`.
    named_argument,
    spread_list,
    spread_dict,
  };

  Kind kind;
  int line;
  int height = 1;
  Text name;
  Value value;
  std::vector<Operator> operators;
  std::vector<Expression> operands;
};

// What is assigned to: a variable, a namespace's attribute, or a tuple of such targets.
using Target = Expression;

struct Statement;
using Block = std::vector<Statement>;

struct Output {
  Expression value;
};

struct If {
  struct Branch {
    Expression condition;
    Block body;
  };
  std::vector<Branch> branches;
  Block otherwise;
};

struct For {
  Target target;
  Expression items;
  std::optional<Expression> condition;
  Block body;
  Block otherwise;
};

struct Set {
  Target target;
  Expression value;
};

// Renders a body and passes its text through filters. The result is assigned, or written if there is no
// target.
struct Capture {
  std::optional<Target> target;
  Expression filters;
  Block body;
};

// A body with a scope of its own: `with` and `generation`.
struct With {
  std::vector<Set> assignments;
  Block body;
};

struct Macro {
  struct Parameter {
    Text name;
    std::optional<Expression> fallback;
  };
  Text name;
  std::vector<Parameter> parameters;
  Block body;
  // A macro takes extra arguments only if its body names these variables.
  bool uses_varargs = false;
  bool uses_kwargs = false;
};

struct CallBlock {
  Expression call;
  Macro caller;
};

enum class Flow { onward, break_loop, continue_loop };

struct Statement {
  std::variant<Output, If, For, Set, Capture, With, Macro, CallBlock, Flow> form;
};

}  // namespace assay::jinja
