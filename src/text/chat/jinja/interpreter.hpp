#pragma once

#include "text/chat/jinja/builtins.hpp"
#include "text/chat/jinja/scope.hpp"
#include "text/chat/jinja/syntax.hpp"

namespace assay::jinja {

// One rendering of a parsed template. Statements are in interpreter.cpp, expressions in evaluation.cpp.
class Interpreter {
 public:
  // On an error, `line` says where it is.
  Interpreter(const Dict& variables, int& line) : variables_(variables), line_(line) {}

  Text render(const Block& block);

 private:
  class Closure;

  Nesting nest() { return {depth_, kMaxEvaluationDepth, "macro calls, blocks and expressions"}; }

  Flow run(const Block& block, Scope& scope, Text& out);
  Flow run(const Output& node, Scope& scope, Text& out);
  Flow run(const If& node, Scope& scope, Text& out);
  Flow run(const For& node, Scope& scope, Text& out);
  Flow run(const Set& node, Scope& scope, Text& out);
  Flow run(const Capture& node, Scope& scope, Text& out);
  Flow run(const With& node, Scope& scope, Text& out);
  Flow run(const Macro& node, Scope& scope, Text& out);
  Flow run(const CallBlock& node, Scope& scope, Text& out);
  static Flow run(Flow jump, Scope& /*scope*/, Text& /*out*/) { return jump; }

  void assign(const Target& target, const Value& value, Scope& scope);
  Text call_macro(const Macro& macro, const Scope& definition_scope, Arguments& arguments);

  Value evaluate(const Expression& node, const Scope& scope);
  Value evaluate_variable(const Text& name, const Scope& scope);
  Value evaluate_sequence(const Expression& node, const Scope& scope);
  Value evaluate_dict(const Expression& node, const Scope& scope);
  Value evaluate_unary(const Expression& node, const Scope& scope);
  Value evaluate_binary(const Expression& node, const Scope& scope);
  Value evaluate_logical(const Expression& node, const Scope& scope);
  Value evaluate_comparison(const Expression& node, const Scope& scope);
  Value evaluate_slice(const Expression& node, const Scope& scope);
  Value evaluate_filter_or_test(const Expression& node, const Scope& scope);
  // `caller` is the body of a `call` block, or null.
  Value evaluate_call(const Expression& node, const Scope& scope, const Value* caller);
  Value evaluate_callee(const Expression& node, const Scope& scope);
  Arguments evaluate_arguments(const Expression& call, const Scope& scope);

  // Under this name, which no variable can have, a Capture's scope holds what its body wrote.
  static constexpr std::string_view kBlockText = "<block text>";

  const Dict& variables_;
  int& line_;
  Globals globals_;
  int depth_ = 0;
};

}  // namespace assay::jinja
