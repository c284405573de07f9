#include "text/chat/jinja/value.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/utf8.hpp"

namespace assay::jinja {
namespace {

// What a list, a dict or an object takes beside its items.
constexpr size_t kHeaderBytes = 128;

int depth_around(int inner_depth) {
  if (inner_depth >= kMaxValueDepth) fail("values nested deeper than the limit of {} levels", kMaxValueDepth);
  return inner_depth + 1;
}

bool equal_lists(const List& a, const List& b) {
  return a.kind() == b.kind() && std::equal(a.begin(), a.end(), b.begin(), b.end(), equal);
}

bool equal_dicts(const Dict& a, const Dict& b) {
  return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const Dict::Entry& entry) {
           const Value* other = b.find(entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

}  // namespace

Value::Value(List list) : data_(std::make_shared<const List>(std::move(list))) {
  spend_on_bytes(kHeaderBytes);
}
Value::Value(Dict dict) : data_(std::make_shared<const Dict>(std::move(dict))) {
  spend_on_bytes(kHeaderBytes);
}

Value Value::null_text() {
  Value value = Text();
  value.null_text_ = true;
  return value;
}

template <typename T>
const T& Value::expect(std::string_view expected) const {
  if (const T* value = std::get_if<T>(&data_)) return *value;
  fail("expected {}, found {}", expected, describe());
}

int64_t Value::integer() const { return is_bool() ? std::get<bool>(data_) : expect<int64_t>("an integer"); }

double Value::real() const {
  if (const uint64_t* large = large_integer()) return static_cast<double>(*large);
  return is_integer() ? static_cast<double>(integer()) : expect<double>("a number");
}

const Text& Value::text() const { return expect<Text>("a string"); }
const List& Value::list() const { return *expect<std::shared_ptr<const List>>("a list"); }
const Dict& Value::dict() const { return *expect<std::shared_ptr<const Dict>>("a dict"); }

Object* Value::object() const {
  const auto* object = std::get_if<std::shared_ptr<Object>>(&data_);
  return object == nullptr ? nullptr : object->get();
}

bool Value::truthy() const {
  if (is_number()) return real() != 0;
  if (is_text()) return !text().empty();
  if (is_list()) return !list().empty() || list().kind() == List::Kind::generator;
  if (is_dict()) return dict().size() != 0;
  return object() != nullptr;
}

int Value::depth() const {
  if (is_list()) return list().depth();
  if (is_dict()) return dict().depth();
  return object() == nullptr ? 0 : object()->depth();
}

std::string_view Value::type_name() const {
  // In the order of List::Kind.
  static constexpr std::string_view kListNames[] = {"list",      "tuple",       "range",     "generator",
                                                    "dict_keys", "dict_values", "dict_items"};
  if (is_undefined()) return "undefined";
  if (is_none()) return "none";
  if (is_bool()) return "boolean";
  if (is_number()) return is_real() ? "float" : "integer";
  if (is_text()) return "string";
  if (is_list()) return kListNames[static_cast<size_t>(list().kind())];
  return is_dict() ? "dict" : object()->type_name();
}

std::string Value::describe() const {
  const auto* undefined = std::get_if<Undefined>(&data_);
  if (undefined == nullptr || undefined->name.empty()) return std::string(type_name());
  return fmt::format("undefined '{}'", excerpt(undefined->name));
}

void Value::require_defined() const {
  const auto* undefined = std::get_if<Undefined>(&data_);
  if (undefined == nullptr) return;
  if (undefined->name.empty()) fail("a value that is used here is undefined");
  fail("'{}' is undefined", excerpt(undefined->name));
}

List List::tuple(std::initializer_list<Value> items) {
  List list(Kind::tuple);
  for (const Value& item : items) list.push(item);
  return list;
}

void List::push(Value item) {
  spend_steps(1);
  reservation_.add(2 * sizeof(Value) + (empty() ? kHeaderBytes : 0));  // A vector holds up to twice its size.
  depth_ = std::max(depth_, depth_around(item.depth()));
  items_.push_back(std::move(item));
}

size_t Dict::position_of(const Value& key) const {
  if (key.is_text() && size() > kMaxUnindexedEntries) {
    const auto found = position_of_text_.find(key.text().read());
    return found == position_of_text_.end() ? size() : found->second;
  }
  const auto has_key = [&](const Entry& entry) {
    return key.is_text() ? entry.first.is_text() && entry.first.text().size() == key.text().size() &&
                               entry.first.text().read() == key.text().read()
                         : equal(entry.first, key);
  };
  return static_cast<size_t>(std::find_if(begin(), end(), has_key) - begin());
}

void Dict::index(size_t position) {
  const Value& key = entries_[position].first;
  if (key.is_text()) position_of_text_.emplace(key.text().read(), position);
}

void Dict::set(Value key, Value value) {
  if (key.is_dict() || (key.is_list() && key.list().kind() != List::Kind::tuple)) {
    fail("a {} cannot be a key", key.type_name());
  }
  spend_steps(1);
  depth_ = std::max(depth_, depth_around(std::max(key.depth(), value.depth())));
  const size_t position = position_of(key);
  if (position < size()) {
    entries_[position].second = std::move(value);
    return;
  }
  reservation_.add(2 * sizeof(Entry) + kHeaderBytes);
  entries_.emplace_back(std::move(key), std::move(value));
  if (position == kMaxUnindexedEntries) {
    for (size_t i = 0; i < position; ++i) index(i);
  }
  if (position >= kMaxUnindexedEntries) index(position);
}

const Value* Dict::find(const Value& key) const {
  const size_t position = position_of(key);
  return position < size() ? &entries_[position].second : nullptr;
}

Object::Object(int inner_depth) : depth_(depth_around(inner_depth)) {
  reservation_.add(kHeaderBytes);
  spend_on_bytes(kHeaderBytes);
}

Value Object::attribute(const Text& name) { return Undefined{name}; }

Value Object::call(Arguments& /*arguments*/) { fail("a {} cannot be called", type_name()); }

Value Namespace::attribute(const Text& name) {
  const Value* found = attributes.find(name);
  return found == nullptr ? Undefined{name} : *found;
}

bool equal(const Value& a, const Value& b) {
  spend_steps(1);
  if (a.is_text() && b.is_text())
    return a.text().size() == b.text().size() && a.text().read() == b.text().read();
  if (a.is_integer() && b.is_integer()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.real() == b.real();
  if (a.is_list() && b.is_list()) return &a.list() == &b.list() || equal_lists(a.list(), b.list());
  if (a.is_dict() && b.is_dict()) return &a.dict() == &b.dict() || equal_dicts(a.dict(), b.dict());
  if (a.is_undefined()) return b.is_undefined();
  if (a.is_none() || a.is_null_text()) return b.is_none() || b.is_null_text();
  return a.object() != nullptr && a.object() == b.object();
}

std::string excerpt(const Text& text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text.read());
  return repair_utf8(text.slice(0, max_bytes).read()) + "...";
}

}  // namespace assay::jinja
