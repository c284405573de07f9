#pragma once

// Python's operators, and Jinja's way of looking into a value.

#include <string_view>
#include <vector>

#include "text/chat/jinja/value.hpp"

namespace assay::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

std::string_view spelling(Operator op);
Value apply(Operator op, const Value& a, const Value& b);
Value negate(const Value& value);
bool less(const Value& a, const Value& b);
// The positions of `keys` in sorted order. Equal keys keep their order.
std::vector<size_t> sorted_positions(const List& keys, bool reverse);

// Rounds toward zero, and refuses what 64 bits cannot hold.
int64_t truncate(double real);

bool is_iterable(const Value& value);
// A list of what a loop over the value sees: a list itself, a dict's keys or a string's characters.
Value iterate(const Value& value);
size_t length(const Value& value);

// `value.name` prefers a method to a key, and `value[key]` a key to a method. What is absent is undefined.
Value attribute(const Value& value, const Text& name);
Value item(const Value& value, const Value& key);
// `value[start:stop:step]`, with none for a part that is left out.
Value slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace assay::jinja
