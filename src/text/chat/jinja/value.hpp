#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "text/chat/jinja/budget.hpp"
#include "text/chat/jinja/text.hpp"

namespace assay::jinja {

class Arguments;
class Dict;
class List;
class Object;

struct Undefined {
  Text name;  // What was looked for.
};
struct None {};

// A Python value, cheap to copy. Lists and dicts never change and their depth is bounded, so any recursion
// over a value ends, and that includes its destruction.
class Value {
 public:
  Value() = default;
  Value(Undefined undefined) : data_(std::move(undefined)) {}
  Value(None none) : data_(none) {}
  Value(bool boolean) : data_(boolean) {}
  template <std::integral Integer>
  Value(Integer integer) : data_(static_cast<int64_t>(integer)) {
    if constexpr (std::unsigned_integral<Integer>) {
      if (static_cast<int64_t>(integer) < 0) data_ = uint64_t{integer};
    }
  }
  Value(double real) : data_(real) {}
  Value(Text text) : data_(std::move(text)) {}
  Value(List list);
  Value(Dict dict);
  Value(std::shared_ptr<Object> object) : data_(std::move(object)) {}
  Value(const void*) = delete;

  // An empty string that also passes `is none`. It stands for a message's null content, which some
  // templates test for and others use as a string.
  static Value null_text();

  bool is_undefined() const { return holds<Undefined>(); }
  bool is_none() const { return holds<None>(); }
  bool is_null_text() const { return null_text_; }
  bool is_bool() const { return holds<bool>(); }
  bool is_integer() const { return holds<int64_t>() || is_bool(); }
  bool is_real() const { return holds<double>(); }
  bool is_number() const { return is_integer() || is_real() || large_integer() != nullptr; }
  bool is_text() const { return holds<Text>(); }
  bool is_list() const { return holds<std::shared_ptr<const List>>(); }
  bool is_dict() const { return holds<std::shared_ptr<const Dict>>(); }

  // Each throws if the value is of another type. `real` takes any number.
  int64_t integer() const;
  double real() const;
  const Text& text() const;
  const List& list() const;
  const Dict& dict() const;

  // Null if the value is of another type. An integer from 2^63 up prints exactly and computes as a float.
  const uint64_t* large_integer() const { return std::get_if<uint64_t>(&data_); }
  Object* object() const;

  bool truthy() const;
  int depth() const;
  std::string_view type_name() const;
  // The type for an error message, or the name of what is undefined.
  std::string describe() const;
  void require_defined() const;

 private:
  template <typename T>
  bool holds() const {
    return std::holds_alternative<T>(data_);
  }
  template <typename T>
  const T& expect(std::string_view expected) const;

  std::variant<Undefined, None, bool, int64_t, uint64_t, double, Text, std::shared_ptr<const List>,
               std::shared_ptr<const Dict>, std::shared_ptr<Object>>
      data_;
  bool null_text_ = false;
};

// Any of Python's sequences. The kind decides how it prints and which tests it passes.
class List {
 public:
  enum class Kind { list, tuple, range, generator, dict_keys, dict_values, dict_items };

  explicit List(Kind kind = Kind::list) : kind_(kind) {}
  static List tuple(std::initializer_list<Value> items);

  void push(Value item);

  Kind kind() const { return kind_; }
  bool indexable() const { return kind_ == Kind::list || kind_ == Kind::tuple || kind_ == Kind::range; }
  int depth() const { return depth_; }
  size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  const Value& operator[](size_t index) const { return items_[index]; }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  Reservation reservation_;
  std::vector<Value> items_;
  Kind kind_;
  int depth_ = 1;
};

// Keeps the order in which keys were first set.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  void set(Value key, Value value);
  const Value* find(const Value& key) const;

  int depth() const { return depth_; }
  size_t size() const { return entries_.size(); }
  const Entry& operator[](size_t position) const { return entries_[position]; }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  static constexpr size_t kMaxUnindexedEntries = 8;

  // size() if the key is absent.
  size_t position_of(const Value& key) const;
  void index(size_t position);

  Reservation reservation_;
  std::vector<Entry> entries_;
  std::map<std::string_view, size_t> position_of_text_;  // A tree: no choice of keys slows it down.
  int depth_ = 1;
};

// A namespace, a loop, or something to call.
class Object {
 public:
  // `inner_depth` is that of the deepest value that the object holds.
  explicit Object(int inner_depth = 0);
  virtual ~Object() = default;

  virtual std::string_view type_name() const = 0;
  virtual Value attribute(const Text& name);
  virtual bool callable() const { return false; }
  virtual Value call(Arguments& arguments);

  int depth() const { return depth_; }

 private:
  Reservation reservation_;
  int depth_;
};

// The one mutable value. It can hold itself, so whoever makes one keeps it and clears it after rendering.
class Namespace final : public Object {
 public:
  explicit Namespace(Dict initial) : attributes(std::move(initial)) {}

  std::string_view type_name() const override { return "namespace"; }
  Value attribute(const Text& name) override;

  Dict attributes;
};

// Python's ==.
bool equal(const Value& a, const Value& b);

// The start of a text that may be long, for an error message.
std::string excerpt(const Text& text, size_t max_bytes = 80);

}  // namespace assay::jinja
