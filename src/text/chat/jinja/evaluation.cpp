// The interpreter's expressions. Each operation sets the line once its operands, which set their own, are
// known.

#include "base/error.hpp"
#include "text/chat/jinja/interpreter.hpp"

namespace assay::jinja {

using Kind = Expression::Kind;

Value Interpreter::evaluate(const Expression& node, const Scope& scope) {
  line_ = node.line;
  spend_steps(1);
  const Nesting nesting = nest();
  switch (node.kind) {
    case Kind::literal:
      return node.value;
    case Kind::variable:
      return evaluate_variable(node.name, scope);
    case Kind::block_text:
      return *scope.find(kBlockText);
    case Kind::list:
    case Kind::tuple:
      return evaluate_sequence(node, scope);
    case Kind::dict:
      return evaluate_dict(node, scope);
    case Kind::attribute:
    case Kind::negative:
    case Kind::logical_not:
      return evaluate_unary(node, scope);
    case Kind::item:
    case Kind::binary:
      return evaluate_binary(node, scope);
    case Kind::logical_and:
    case Kind::logical_or:
    case Kind::conditional:
      return evaluate_logical(node, scope);
    case Kind::comparison:
      return evaluate_comparison(node, scope);
    case Kind::slice:
      return evaluate_slice(node, scope);
    case Kind::filter:
    case Kind::test:
      return evaluate_filter_or_test(node, scope);
    case Kind::call:
      return evaluate_call(node, scope, nullptr);
    case Kind::named_argument:
    case Kind::spread_list:
    case Kind::spread_dict:
      break;
  }
  return evaluate(node.operands[0], scope);
}

Value Interpreter::evaluate_variable(const Text& name, const Scope& scope) {
  const Value* value = scope.find(name.read());
  if (value == nullptr) value = variables_.find(name);
  return value == nullptr ? globals_.find(name) : *value;
}

Value Interpreter::evaluate_sequence(const Expression& node, const Scope& scope) {
  List list(node.kind == Kind::tuple ? List::Kind::tuple : List::Kind::list);
  for (const Expression& operand : node.operands) list.push(evaluate(operand, scope));
  return list;
}

Value Interpreter::evaluate_dict(const Expression& node, const Scope& scope) {
  Dict dict;
  for (size_t i = 0; i < node.operands.size(); i += 2) {
    Value key = evaluate(node.operands[i], scope);
    dict.set(std::move(key), evaluate(node.operands[i + 1], scope));
  }
  return dict;
}

Value Interpreter::evaluate_unary(const Expression& node, const Scope& scope) {
  const Value operand = evaluate(node.operands[0], scope);
  line_ = node.line;
  if (node.kind == Kind::attribute) return attribute(operand, node.name);
  return node.kind == Kind::negative ? negate(operand) : Value(!operand.truthy());
}

Value Interpreter::evaluate_binary(const Expression& node, const Scope& scope) {
  const Value left = evaluate(node.operands[0], scope);
  const Value right = evaluate(node.operands[1], scope);
  line_ = node.line;
  return node.kind == Kind::item ? item(left, right) : apply(node.operators[0], left, right);
}

Value Interpreter::evaluate_logical(const Expression& node, const Scope& scope) {
  if (node.kind == Kind::conditional) {
    return evaluate(node.operands[evaluate(node.operands[1], scope).truthy() ? 0 : 2], scope);
  }
  Value left = evaluate(node.operands[0], scope);
  if (left.truthy() == (node.kind == Kind::logical_or)) return left;
  return evaluate(node.operands[1], scope);
}

Value Interpreter::evaluate_comparison(const Expression& node, const Scope& scope) {
  Value left = evaluate(node.operands[0], scope);
  for (size_t i = 0; i < node.operators.size(); ++i) {
    Value right = evaluate(node.operands[i + 1], scope);
    line_ = node.line;
    if (!apply(node.operators[i], left, right).truthy()) return false;
    left = std::move(right);
  }
  return true;
}

Value Interpreter::evaluate_slice(const Expression& node, const Scope& scope) {
  std::vector<Value> parts;
  parts.reserve(node.operands.size());
  for (const Expression& operand : node.operands) parts.push_back(evaluate(operand, scope));
  line_ = node.line;
  return slice(parts[0], parts[1], parts[2], parts[3]);
}

Value Interpreter::evaluate_filter_or_test(const Expression& node, const Scope& scope) {
  const Value subject = evaluate(node.operands[0], scope);
  Arguments arguments = evaluate_arguments(node, scope);
  if (node.kind == Kind::test) return apply_test(node.name.read(), subject, arguments);
  return apply_filter(node.name.read(), subject, arguments);
}

Value Interpreter::evaluate_call(const Expression& node, const Scope& scope, const Value* caller) {
  const Value callee = evaluate_callee(node.operands[0], scope);
  Arguments arguments = evaluate_arguments(node, scope);
  if (caller != nullptr) arguments.add(Text("caller"), *caller);
  if (callee.object() == nullptr) fail("cannot call {}", callee.describe());
  return callee.object()->call(arguments);
}

Value Interpreter::evaluate_callee(const Expression& node, const Scope& scope) {
  if (node.kind != Kind::attribute) {
    Value callee = evaluate(node, scope);
    if (callee.is_undefined() && node.kind == Kind::variable) {
      fail("unsupported function or undefined macro '{}'", node.name.read());
    }
    return callee;
  }
  const Value owner = evaluate(node.operands[0], scope);
  line_ = node.line;
  Value method = attribute(owner, node.name);
  if (method.is_undefined()) fail("unsupported method '{}' of {}", node.name.read(), owner.type_name());
  return method;
}

Arguments Interpreter::evaluate_arguments(const Expression& call, const Scope& scope) {
  Arguments arguments;
  for (size_t i = 1; i < call.operands.size(); ++i) {
    const Expression& argument = call.operands[i];
    Value value = evaluate(argument, scope);
    if (argument.kind == Kind::named_argument) {
      arguments.add(argument.name, std::move(value));
    } else if (argument.kind == Kind::spread_dict) {
      for (const auto& [name, each] : value.dict()) arguments.add(name.text(), each);
    } else if (argument.kind == Kind::spread_list) {
      value = iterate(value);
      for (const Value& each : value.list()) arguments.add(each);
    } else {
      arguments.add(std::move(value));
    }
  }
  line_ = call.line;
  return arguments;
}

}  // namespace assay::jinja
