// The filters that work on the items of a sequence. Those that Jinja runs lazily run at once.

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "text/chat/jinja/builtins.hpp"
#include "text/chat/jinja/operators.hpp"
#include "text/chat/jinja/printing.hpp"
#include "text/chat/jinja/strings.hpp"

namespace assay::jinja {
namespace {

// Follows an `attribute` argument, such as "function.name" or "parts.0". None leads to the value itself.
class Path {
 public:
  explicit Path(const Value& path) {
    if (path.is_text()) {
      const Text dot(".");
      for (const Value& part : split(path.text(), &dot, -1, Side::left)) keys_.push(as_key(part));
    } else if (!path.is_none()) {
      keys_.push(path);
    }
  }

  // Unless it is none, `fallback` stands in for each part that is undefined.
  Value follow(Value value, const Value& fallback = None()) const {
    spend_steps(1 + keys_.size());
    for (const Value& key : keys_) {
      value = item(value, key);
      if (value.is_undefined() && !fallback.is_none()) value = fallback;
    }
    return value;
  }

 private:
  static Value as_key(const Value& part) {
    const std::string_view digits = part.text().read();
    uint32_t index = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), index);
    return error == std::errc() && end == digits.data() + digits.size() ? Value(index) : part;
  }

  List keys_;
};

// The arguments that remain, to be passed on once for each item.
class PassedOn {
 public:
  explicit PassedOn(Arguments& arguments)
      : positional_(arguments.take_positional_rest()), named_(arguments.take_named_rest()) {}

  Arguments copy() const {
    Arguments arguments;
    for (const Value& value : positional_) arguments.add(value);
    for (const auto& [name, value] : named_) arguments.add(name.text(), value);
    return arguments;
  }

 private:
  List positional_;
  Dict named_;
};

// What each item is compared by.
List comparison_keys(const List& items, bool case_sensitive, const Path& path) {
  List keys;
  for (const Value& each : items) {
    const Value key = path.follow(each);
    keys.push(key.is_text() && !case_sensitive ? change_case(key.text(), Case::lower) : key);
  }
  return keys;
}

List take_comparison_keys(const List& items, Arguments& arguments) {
  const bool case_sensitive = arguments.take("case_sensitive", false).truthy();
  return comparison_keys(items, case_sensitive, Path(arguments.take("attribute", None())));
}

List sorted(const List& items, const List& keys, bool reverse) {
  List result;
  for (const size_t index : sorted_positions(keys, reverse)) result.push(items[index]);
  return result;
}

Value sort_filter(const Value& value, Arguments& arguments) {
  const Value items = iterate(value);
  const bool reverse = arguments.take("reverse", false).truthy();
  return sorted(items.list(), take_comparison_keys(items.list(), arguments), reverse);
}

Value dictsort_filter(const Value& value, Arguments& arguments) {
  const bool case_sensitive = arguments.take("case_sensitive", false).truthy();
  const Text by = arguments.take("by", Text("key")).text();
  if (!by.equals("key") && !by.equals("value"))
    fail("'dictsort' sorts by key or value, not '{}'", excerpt(by));
  const List pairs = view_of(value.dict(), List::Kind::list);
  const List keys = comparison_keys(pairs, case_sensitive, Path(by.equals("key") ? 0 : 1));
  return sorted(pairs, keys, arguments.take("reverse", false).truthy());
}

Value unique_filter(const Value& value, Arguments& arguments) {
  const Value items = iterate(value);
  const List keys = take_comparison_keys(items.list(), arguments);
  List result(List::Kind::generator);
  Dict seen;
  for (size_t i = 0; i < keys.size(); ++i) {
    seen.set(keys[i], None());
    if (seen.size() > result.size()) result.push(items.list()[i]);
  }
  return result;
}

template <bool greatest>
Value extreme_filter(const Value& value, Arguments& arguments) {
  const Value items = iterate(value);
  const List keys = take_comparison_keys(items.list(), arguments);
  if (keys.empty()) return {};
  const auto best = greatest ? std::max_element(keys.begin(), keys.end(), less)
                             : std::min_element(keys.begin(), keys.end(), less);
  return items.list()[static_cast<size_t>(best - keys.begin())];
}

Value sum_filter(const Value& value, Arguments& arguments) {
  const Path path(arguments.take("attribute", None()));
  Value sum = arguments.take("start", 0);
  const Value items = iterate(value);
  for (const Value& each : items.list()) sum = apply(Operator::add, sum, path.follow(each));
  return sum;
}

Value join_filter(const Value& value, Arguments& arguments) {
  const Text separator = to_text(arguments.take("d", Text()));
  const Path path(arguments.take("attribute", None()));
  const Value items = iterate(value);
  Text joined;
  for (size_t i = 0; i < items.list().size(); ++i) {
    if (i > 0) joined.append(separator);
    joined.append(to_text(path.follow(items.list()[i])));
  }
  return joined;
}

// `map` and the selecting filters take any false value, such as none, for an empty sequence.
Value items_or_nothing(const Value& value) { return value.truthy() ? iterate(value) : List(); }

Value map_filter(const Value& value, Arguments& arguments) {
  const Value items = items_or_nothing(value);
  List result(List::Kind::generator);
  if (const std::optional<Value> attribute = arguments.take_named("attribute")) {
    const Path path(*attribute);
    const Value fallback = arguments.take_named("default").value_or(None());
    for (const Value& each : items.list()) result.push(path.follow(each, fallback));
    return result;
  }
  // `map('map', 'map', ...)` recurses once for each argument.
  thread_local int depth = 0;
  const Nesting nesting(depth, kMaxSyntaxDepth, "'map' filters");
  const Text filter = arguments.take("filter").text();
  const PassedOn passed_on(arguments);
  for (const Value& each : items.list()) {
    Arguments inner = passed_on.copy();
    result.push(apply_filter(filter.read(), each, inner));
  }
  return result;
}

template <bool keep, bool by_attribute>
Value select_filter(const Value& value, Arguments& arguments) {
  const Path path(by_attribute ? arguments.take("attribute") : None());
  const std::optional<Value> test = arguments.take_optional("test");
  const PassedOn passed_on(arguments);
  const Value items = items_or_nothing(value);
  List result(List::Kind::generator);
  for (const Value& each : items.list()) {
    const Value subject = path.follow(each);
    Arguments inner = passed_on.copy();
    if ((test ? apply_test(test->text().read(), subject, inner) : subject.truthy()) == keep)
      result.push(each);
  }
  return result;
}

Value items_filter(const Value& value, Arguments& /*arguments*/) {
  return value.is_undefined() ? List(List::Kind::generator) : view_of(value.dict(), List::Kind::generator);
}

Value list_filter(const Value& value, Arguments& /*arguments*/) {
  Value items = iterate(value);
  if (items.list().kind() == List::Kind::list) return items;
  List result;
  for (const Value& each : items.list()) result.push(each);
  return result;
}

template <bool first>
Value end_filter(const Value& value, Arguments& /*arguments*/) {
  if (value.is_text()) return item(value, first ? 0 : -1);
  const Value items = iterate(value);
  const List& list = items.list();
  return list.empty() ? Value() : list[first ? 0 : list.size() - 1];
}

Value reverse_filter(const Value& value, Arguments& /*arguments*/) {
  if (value.is_text()) return slice(value, None(), None(), -1);
  const Value items = iterate(value);
  // Python cannot walk a generator backward, so Jinja makes a list of it.
  List result(items.list().kind() == List::Kind::generator ? List::Kind::list : List::Kind::generator);
  for (size_t i = items.list().size(); i-- > 0;) result.push(items.list()[i]);
  return result;
}

Value batch_filter(const Value& value, Arguments& arguments) {
  const int64_t count = arguments.take("linecount").integer();
  if (count < 1) fail("a batch cannot have {} items", count);
  const auto size = static_cast<size_t>(count);
  const std::optional<Value> fill = arguments.take_unless_none("fill_with");
  const Value items = iterate(value);
  List batches(List::Kind::generator);
  for (size_t next = 0; next < items.list().size();) {
    List batch;
    while (batch.size() < size && next < items.list().size()) batch.push(items.list()[next++]);
    while (batch.size() < size && fill) batch.push(*fill);
    batches.push(std::move(batch));
  }
  return batches;
}

constexpr Builtin kSequenceFilters[] = {
    {"batch", batch_filter},
    {"dictsort", dictsort_filter},
    {"first", end_filter<true>},
    {"items", items_filter},
    {"join", join_filter},
    {"last", end_filter<false>},
    {"list", list_filter},
    {"map", map_filter},
    {"max", extreme_filter<true>},
    {"min", extreme_filter<false>},
    {"reject", select_filter<false, false>},
    {"rejectattr", select_filter<false, true>},
    {"reverse", reverse_filter},
    {"select", select_filter<true, false>},
    {"selectattr", select_filter<true, true>},
    {"sort", sort_filter},
    {"sum", sum_filter},
    {"unique", unique_filter},
};

}  // namespace

std::span<const Builtin> sequence_filters() { return kSequenceFilters; }

}  // namespace assay::jinja
