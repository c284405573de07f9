// Jinja's tests: what may follow `is`.

#include "base/error.hpp"
#include "text/chat/jinja/builtins.hpp"
#include "text/chat/jinja/operators.hpp"
#include "text/chat/jinja/printing.hpp"

namespace assay::jinja {
namespace {

bool leaves_remainder(const Value& value, const Value& divisor, int remainder) {
  return equal(apply(Operator::modulo, value, divisor), remainder);
}

bool passes_method(const Value& value, std::string_view method) {
  Arguments none;
  return bind_method(to_text(value), Text(method))->object()->call(none).truthy();
}

bool is_same(const Value& a, const Value& b) {
  if (a.type_name() != b.type_name()) return false;
  if (a.is_list()) return &a.list() == &b.list();
  return a.is_dict() ? &a.dict() == &b.dict() : equal(a, b);
}

struct Property {
  std::string_view name;
  bool (*holds)(const Value& value);
};

constexpr Property kProperties[] = {
    {"defined", [](const Value& v) { return !v.is_undefined(); }},
    {"undefined", [](const Value& v) { return v.is_undefined(); }},
    {"none", [](const Value& v) { return v.is_none() || v.is_null_text(); }},
    {"string", [](const Value& v) { return v.is_text(); }},
    {"mapping", [](const Value& v) { return v.is_dict(); }},
    {"iterable", is_iterable},
    {"sequence", [](const Value& v) { return v.is_list() ? v.list().indexable() : is_iterable(v); }},
    {"boolean", [](const Value& v) { return v.is_bool(); }},
    {"true", [](const Value& v) { return v.is_bool() && v.truthy(); }},
    {"false", [](const Value& v) { return v.is_bool() && !v.truthy(); }},
    {"number", [](const Value& v) { return v.is_number(); }},
    {"integer", [](const Value& v) { return v.is_number() && !v.is_real() && !v.is_bool(); }},
    {"float", [](const Value& v) { return v.is_real(); }},
    {"callable",
     [](const Value& v) { return v.is_undefined() || (v.object() != nullptr && v.object()->callable()); }},
    {"even", [](const Value& v) { return leaves_remainder(v, 2, 0); }},
    {"odd", [](const Value& v) { return leaves_remainder(v, 2, 1); }},
    {"lower", [](const Value& v) { return passes_method(v, "islower"); }},
    {"upper", [](const Value& v) { return passes_method(v, "isupper"); }},
};

// Each also answers to its operator's spelling.
constexpr std::pair<std::string_view, Operator> kComparisons[] = {
    {"eq", Operator::equal},   {"equalto", Operator::equal},       {"ne", Operator::not_equal},
    {"lt", Operator::less},    {"lessthan", Operator::less},       {"le", Operator::less_equal},
    {"gt", Operator::greater}, {"greaterthan", Operator::greater}, {"ge", Operator::greater_equal},
    {"in", Operator::in},
};

bool run_test(std::string_view name, const Value& value, Arguments& arguments) {
  for (const Property& property : kProperties) {
    if (name == property.name) return property.holds(value);
  }
  for (const auto& [word, op] : kComparisons) {
    if (name == word || name == spelling(op)) return apply(op, value, arguments.take("other")).truthy();
  }
  if (name == "divisibleby") return leaves_remainder(value, arguments.take("num"), 0);
  if (name == "sameas") return is_same(value, arguments.take("other"));
  fail("unsupported test '{}'", excerpt(Text(name)));
}

}  // namespace

bool apply_test(std::string_view name, const Value& value, Arguments& arguments) {
  const bool result = run_test(name, value, arguments);
  arguments.finish(name);
  return result;
}

}  // namespace assay::jinja
