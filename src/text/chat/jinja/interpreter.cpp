#include "text/chat/jinja/interpreter.hpp"

#include "base/error.hpp"
#include "text/chat/jinja/loop.hpp"
#include "text/chat/jinja/printing.hpp"

namespace assay::jinja {

// A macro, with the scope that defined it.
class Interpreter::Closure final : public Object {
 public:
  Closure(Interpreter& interpreter, const Macro& macro, Scope& scope)
      : interpreter_(interpreter), macro_(macro), scope_(scope.handle()) {}

  std::string_view type_name() const override { return "macro"; }
  bool callable() const override { return true; }

  Value call(Arguments& arguments) override {
    if (*scope_ == nullptr)
      fail("unsupported call to '{}' outside the block that defines it", macro_.name.read());
    return interpreter_.call_macro(macro_, **scope_, arguments);
  }

 private:
  Interpreter& interpreter_;
  const Macro& macro_;
  Scope::Handle scope_;
};

Text Interpreter::render(const Block& block) {
  Scope scope(nullptr);
  Text out;
  run(block, scope, out);
  return out;
}

Flow Interpreter::run(const Block& block, Scope& scope, Text& out) {
  const Nesting nesting = nest();
  for (const Statement& statement : block) {
    spend_steps(1);
    const Flow flow =
        std::visit([&](const auto& node) { return this->run(node, scope, out); }, statement.form);
    if (flow != Flow::onward) return flow;
  }
  return Flow::onward;
}

Flow Interpreter::run(const Output& node, Scope& scope, Text& out) {
  out.append(to_text(evaluate(node.value, scope)));
  return Flow::onward;
}

Flow Interpreter::run(const If& node, Scope& scope, Text& out) {
  for (const If::Branch& branch : node.branches) {
    if (evaluate(branch.condition, scope).truthy()) return run(branch.body, scope, out);
  }
  return run(node.otherwise, scope, out);
}

Flow Interpreter::run(const For& node, Scope& scope, Text& out) {
  Loop::Condition condition;
  if (node.condition) {
    condition = [&](const Value& candidate) {
      Scope inner(&scope);
      assign(node.target, candidate, inner);
      return evaluate(*node.condition, inner).truthy();
    };
  }
  const auto loop = std::make_shared<Loop>(iterate(evaluate(node.items, scope)), std::move(condition));
  // Jinja runs `else` unless an iteration reached the end of the body.
  bool completed_once = false;
  while (loop->advance()) {
    Scope inner(&scope);
    inner.set("loop", Value(loop));
    assign(node.target, loop->current(), inner);
    const Flow flow = run(node.body, inner, out);
    if (flow == Flow::break_loop) break;
    completed_once |= flow == Flow::onward;
  }
  loop->finish();
  if (completed_once) return Flow::onward;
  Scope inner(&scope);
  return run(node.otherwise, inner, out);
}

Flow Interpreter::run(const Set& node, Scope& scope, Text& /*out*/) {
  assign(node.target, evaluate(node.value, scope), scope);
  return Flow::onward;
}

Flow Interpreter::run(const Capture& node, Scope& scope, Text& out) {
  Scope inner(&scope);
  Text text;
  if (const Flow flow = run(node.body, inner, text); flow != Flow::onward) return flow;
  inner.set(kBlockText, text);
  const Value result = evaluate(node.filters, inner);
  if (node.target) {
    assign(*node.target, result, scope);
  } else {
    out.append(to_text(result));
  }
  return Flow::onward;
}

Flow Interpreter::run(const With& node, Scope& scope, Text& out) {
  Scope inner(&scope);
  for (const Set& set : node.assignments) assign(set.target, evaluate(set.value, scope), inner);
  return run(node.body, inner, out);
}

Flow Interpreter::run(const Macro& node, Scope& scope, Text& /*out*/) {
  scope.set(node.name.read(), Value(std::make_shared<Closure>(*this, node, scope)));
  return Flow::onward;
}

Flow Interpreter::run(const CallBlock& node, Scope& scope, Text& out) {
  const Value caller(std::make_shared<Closure>(*this, node.caller, scope));
  out.append(to_text(evaluate_call(node.call, scope, &caller)));
  return Flow::onward;
}

void Interpreter::assign(const Target& target, const Value& value, Scope& scope) {
  line_ = target.line;
  if (target.kind == Expression::Kind::variable) return scope.set(target.name.read(), value);
  if (target.kind == Expression::Kind::attribute) {
    const Value owner = evaluate(target.operands[0], scope);
    auto* space = dynamic_cast<Namespace*>(owner.object());
    if (space == nullptr) fail("only a namespace's attributes can be set, found {}", owner.describe());
    return space->attributes.set(target.name, value);
  }
  const Value items = iterate(value);
  if (items.list().size() != target.operands.size()) {
    fail("cannot unpack {} values into {} names", items.list().size(), target.operands.size());
  }
  for (size_t i = 0; i < target.operands.size(); ++i) assign(target.operands[i], items.list()[i], scope);
}

Text Interpreter::call_macro(const Macro& macro, const Scope& definition_scope, Arguments& arguments) {
  const Nesting nesting = nest();
  const int call_line = line_;
  Scope scope(&definition_scope);
  for (const auto& [name, fallback] : macro.parameters) {
    std::optional<Value> value = arguments.take_optional(name.read());
    if (!value) value = fallback ? evaluate(*fallback, scope) : Undefined{name};
    scope.set(name.read(), std::move(*value));
  }
  if (std::optional<Value> caller = arguments.take_named("caller")) scope.set("caller", std::move(*caller));
  if (macro.uses_varargs) scope.set("varargs", arguments.take_positional_rest());
  if (macro.uses_kwargs) scope.set("kwargs", arguments.take_named_rest());
  line_ = call_line;
  arguments.finish(macro.name.read());
  Text out;
  run(macro.body, scope, out);
  line_ = call_line;
  return out;
}

}  // namespace assay::jinja
