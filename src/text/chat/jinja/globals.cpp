#include <functional>

#include "base/error.hpp"
#include "text/chat/jinja/builtins.hpp"
#include "text/chat/jinja/operators.hpp"
#include "text/chat/jinja/printing.hpp"
#include "text/chat/jinja/time_format.hpp"

namespace assay::jinja {
namespace {

class Function final : public Object {
 public:
  using Body = std::function<Value(Arguments&)>;

  Function(Text name, Body body) : name_(std::move(name)), body_(std::move(body)) {}

  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }

  Value call(Arguments& arguments) override {
    Value result = body_(arguments);
    arguments.finish(name_.read());
    return result;
  }

 private:
  Text name_;
  Body body_;
};

Value function(const Text& name, Function::Body body) {
  return {std::make_shared<Function>(name, std::move(body))};
}

Value make_range(Arguments& arguments) {
  int64_t next = 0;
  int64_t stop = arguments.take("stop").integer();
  if (const std::optional<Value> second = arguments.take_optional("stop")) {
    next = std::exchange(stop, second->integer());
  }
  const int64_t step = arguments.take("step", 1).integer();
  if (step == 0) fail("a range's step cannot be zero");
  List range(List::Kind::range);
  while (step > 0 ? next < stop : next > stop) {
    if (range.size() == kMaxRangeItems) fail("a range is longer than the limit of {} items", kMaxRangeItems);
    range.push(next);
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return range;
}

// Python's dict(): a dict or a sequence of pairs, then named arguments.
Dict make_dict(Arguments& arguments) {
  Dict dict;
  const List sources = arguments.take_positional_rest();
  if (sources.size() > 1) fail("too many arguments for a dict or a namespace");
  for (const Value& source : sources) {
    const Value pairs = source.is_dict() ? view_of(source.dict(), List::Kind::dict_items) : iterate(source);
    for (const Value& pair : pairs.list()) {
      if (pair.list().size() != 2) fail("expected a key and a value, found {} items", pair.list().size());
      dict.set(pair.list()[0], pair.list()[1]);
    }
  }
  for (const auto& [name, value] : arguments.take_named_rest()) dict.set(name, value);
  return dict;
}

// A function that gives nothing when first called, and the separator from then on.
Value make_joiner(Arguments& arguments) {
  const Text separator = to_text(arguments.take("sep", Text(", ")));
  return function(Text("joiner"), [separator, next = Text()](Arguments& /*none*/) mutable -> Value {
    return std::exchange(next, separator);
  });
}

Value raise_exception(Arguments& arguments) {
  constexpr size_t kMaxMessageBytes = 1000;
  fail("the template refuses this conversation: {}",
       excerpt(to_text(arguments.take("message")), kMaxMessageBytes));
}

Value strftime_now(Arguments& arguments) { return format_now(arguments.take("format").text()); }

}  // namespace

// Emptied while all are still held, so that neither a cycle leaks nor a long chain is freed recursively.
Globals::~Globals() {
  for (const std::shared_ptr<Namespace>& space : namespaces_) space->attributes = Dict();
}

Value Globals::make_namespace(Arguments& arguments) {
  return {namespaces_.emplace_back(std::make_shared<Namespace>(make_dict(arguments)))};
}

Value Globals::find(const Text& name) {
  if (name.equals("range")) return function(name, make_range);
  if (name.equals("dict")) return function(name, make_dict);
  if (name.equals("joiner")) return function(name, make_joiner);
  if (name.equals("raise_exception")) return function(name, raise_exception);
  if (name.equals("strftime_now")) return function(name, strftime_now);
  if (name.equals("namespace")) {
    return function(name, [this](Arguments& arguments) { return make_namespace(arguments); });
  }
  return Undefined{name};
}

}  // namespace assay::jinja
