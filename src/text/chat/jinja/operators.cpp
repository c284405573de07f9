#include "text/chat/jinja/operators.hpp"

#include <algorithm>
#include <cmath>
#include <compare>
#include <set>

#include "base/error.hpp"
#include "text/chat/jinja/builtins.hpp"
#include "text/chat/jinja/formatting.hpp"
#include "text/chat/jinja/printing.hpp"
#include "text/chat/jinja/strings.hpp"

namespace assay::jinja {
namespace {

[[noreturn]] void refuse_operands(Operator op, const Value& a, const Value& b) {
  fail("cannot apply '{}' to {} and {}", spelling(op), a.describe(), b.describe());
}

int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = checked_product(result, base, "an integer");
    if (exponent > 1) base = checked_product(base, base, "an integer");
  }
  return result;
}

int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  if (op == Operator::add) return checked_sum(a, b, "an integer");
  if (op == Operator::subtract) return checked_sum(a, checked_product(b, -1, "an integer"), "an integer");
  if (op == Operator::multiply) return checked_product(a, b, "an integer");
  if (op == Operator::power) return integer_power(a, b);
  if (b == -1) return op == Operator::modulo ? 0 : checked_product(a, b, "an integer");
  // Python rounds a quotient down, where C++ rounds it toward zero.
  const bool adjust = a % b != 0 && (a < 0) != (b < 0);
  return op == Operator::modulo ? a % b + (adjust ? b : 0) : a / b - (adjust ? 1 : 0);
}

double real_arithmetic(Operator op, double a, double b) {
  if (op == Operator::add) return a + b;
  if (op == Operator::subtract) return a - b;
  if (op == Operator::multiply) return a * b;
  if (op == Operator::divide) return a / b;
  if (op == Operator::power) return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::modulo ? remainder : std::round((a - remainder) / b);
}

Value arithmetic(Operator op, const Value& a, const Value& b) {
  const bool divides = op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
  const bool inverts_zero = op == Operator::power && a.real() == 0 && b.real() < 0;
  if ((divides && b.real() == 0) || inverts_zero) fail("division by zero");
  const bool fractional = op == Operator::divide || (op == Operator::power && b.real() < 0);
  if (a.is_integer() && b.is_integer() && !fractional)
    return integer_arithmetic(op, a.integer(), b.integer());
  return real_arithmetic(op, a.real(), b.real());
}

bool same_kind_of_list(const Value& a, const Value& b) {
  return a.is_list() && b.is_list() && a.list().kind() == b.list().kind();
}

Value concatenate_lists(const List& a, const List& b) {
  List both(a.kind());
  for (const Value& each : a) both.push(each);
  for (const Value& each : b) both.push(each);
  return both;
}

Value repeat(const Value& sequence, int64_t count) {
  if (sequence.is_text()) return sequence.text().repeated(static_cast<size_t>(std::max<int64_t>(count, 0)));
  List copies(sequence.list().kind());
  for (; count > 0 && !sequence.list().empty(); --count) {
    for (const Value& each : sequence.list()) copies.push(each);
  }
  return copies;
}

std::partial_ordering order(Operator op, const Value& a, const Value& b) {
  spend_steps(1);
  if (a.is_integer() && b.is_integer()) return a.integer() <=> b.integer();
  if (a.is_number() && b.is_number()) return a.real() <=> b.real();
  if (a.is_text() && b.is_text()) return a.text().read() <=> b.text().read();
  if (!same_kind_of_list(a, b)) refuse_operands(op, a, b);
  const auto [x, y] =
      std::mismatch(a.list().begin(), a.list().end(), b.list().begin(), b.list().end(), equal);
  if (x != a.list().end() && y != b.list().end()) return order(op, *x, *y);
  return a.list().size() <=> b.list().size();
}

bool contains(const Value& container, const Value& member) {
  if (container.is_undefined()) return false;
  if (container.is_dict()) return container.dict().find(member) != nullptr;
  if (container.is_text() && member.is_text()) {
    return find(container.text(), member.text(), Side::left) != std::string_view::npos;
  }
  if (!container.is_list()) refuse_operands(Operator::in, member, container);
  const List& list = container.list();
  return std::any_of(list.begin(), list.end(), [&](const Value& each) { return equal(each, member); });
}

bool is_indexable(const Value& value) {
  return value.is_text() || (value.is_list() && value.list().indexable());
}

}  // namespace

std::string_view spelling(Operator op) {
  // In the order of Operator.
  static constexpr std::string_view kSpellings[] = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                                    "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
  return kSpellings[static_cast<size_t>(op)];
}

Value apply(Operator op, const Value& a, const Value& b) {
  switch (op) {
    case Operator::equal:
      return equal(a, b);
    case Operator::not_equal:
      return !equal(a, b);
    case Operator::less:
      return std::is_lt(order(op, a, b));
    case Operator::less_equal:
      return std::is_lteq(order(op, a, b));
    case Operator::greater:
      return std::is_gt(order(op, a, b));
    case Operator::greater_equal:
      return std::is_gteq(order(op, a, b));
    case Operator::in:
      return contains(b, a);
    case Operator::not_in:
      return !contains(b, a);
    case Operator::concatenate:
      return to_text(a).append(to_text(b));
    case Operator::add:
      if (a.is_text() && b.is_text()) return Text(a.text()).append(b.text());
      if (same_kind_of_list(a, b)) return concatenate_lists(a.list(), b.list());
      break;
    case Operator::multiply:
      if (is_indexable(a) && b.is_integer()) return repeat(a, b.integer());
      if (a.is_integer() && is_indexable(b)) return repeat(b, a.integer());
      break;
    case Operator::modulo:
      if (a.is_text()) return format_with_percent(a.text(), b);
      break;
    default:
      break;
  }
  if (!a.is_number() || !b.is_number()) refuse_operands(op, a, b);
  return arithmetic(op, a, b);
}

Value negate(const Value& value) {
  return value.is_integer() ? Value(checked_product(value.integer(), -1, "an integer"))
                            : Value(-value.real());
}

bool less(const Value& a, const Value& b) { return std::is_lt(order(Operator::less, a, b)); }

std::vector<size_t> sorted_positions(const List& keys, bool reverse) {
  const auto before = [&](size_t a, size_t b) {
    return reverse ? less(keys[b], keys[a]) : less(keys[a], keys[b]);
  };
  // Unlike std::sort, a tree is stable, and stays in bounds when a NaN makes the order inconsistent.
  std::multiset<size_t, decltype(before)> positions(before);
  for (size_t i = 0; i < keys.size(); ++i) positions.insert(i);
  return {positions.begin(), positions.end()};
}

int64_t truncate(double real) {
  if (!(std::fabs(real) < 0x1p63)) fail("{} does not fit in an integer", real);
  return static_cast<int64_t>(real);
}

bool is_iterable(const Value& value) {
  return value.is_list() || value.is_dict() || value.is_text() || value.is_undefined();
}

Value iterate(const Value& value) {
  if (!is_iterable(value)) fail("cannot loop over {}", value.describe());
  if (value.is_list()) return value;
  if (value.is_text()) return characters(value.text());
  List keys;
  if (value.is_dict()) {
    for (const Dict::Entry& entry : value.dict()) keys.push(entry.first);
  }
  return keys;
}

size_t length(const Value& value) {
  if (value.is_text()) return character_count(value.text());
  if (value.is_list()) return value.list().size();
  if (value.is_dict()) return value.dict().size();
  if (!value.is_undefined()) fail("cannot take the length of {}", value.describe());
  return 0;
}

Value attribute(const Value& value, const Text& name) {
  value.require_defined();
  if (Object* object = value.object()) return object->attribute(name);
  if (std::optional<Value> method = bind_method(value, name)) return std::move(*method);
  const Value* found = value.is_dict() ? value.dict().find(name) : nullptr;
  return found == nullptr ? Undefined{name} : *found;
}

Value item(const Value& value, const Value& key) {
  value.require_defined();
  if (const Value* found = value.is_dict() ? value.dict().find(key) : nullptr) return *found;
  if (key.is_text()) return attribute(value, key.text());
  if (!key.is_integer()) return {};
  if (is_indexable(value)) {
    const size_t size = length(value);
    const size_t index = static_cast<size_t>(key.integer()) + (key.integer() < 0 ? size : 0);
    if (index < size)
      return value.is_list() ? value.list()[index] : substring(value.text(), index, index + 1);
  }
  return Undefined{Text(fmt::format("[{}]", key.integer()))};
}

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!is_indexable(value)) fail("cannot slice {}", value.describe());
  const auto size = static_cast<int64_t>(length(value));
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fail("a slice's step cannot be zero");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is_none()) return fallback;
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), lowest, highest);
  };
  const int64_t begin = bound(start, stride > 0 ? lowest : highest);
  const int64_t end = bound(stop, stride > 0 ? highest : lowest);
  if (value.is_text() && stride == 1) {
    return substring(value.text(), static_cast<size_t>(begin), static_cast<size_t>(end));
  }

  const Value items = iterate(value);
  List picked(items.list().kind());
  for (int64_t i = begin; stride > 0 ? i < end : i > end; i += stride)
    picked.push(items.list()[static_cast<size_t>(i)]);
  if (!value.is_text()) return picked;
  Text text;
  for (const Value& character : picked) text.append(character.text());
  return text;
}

}  // namespace assay::jinja
