#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "text/marked_text.h"

namespace minke::jinja {

// Wide enough for every integer that JSON can bring, signed or not.
using Integer = __int128;

class Dict;
class Value;
struct Callable;
struct Loop;
using List = std::vector<Value>;

// A Python value, as far as templates can tell. It is cheap to copy, and only namespaces and loops ever change.
// Asking for a kind that it is not throws an InputError.
class Value {
 public:
  enum class Kind : uint8_t {
    Undefined,
    None,
    Bool,
    Int,
    Float,
    String,
    List,
    Tuple,
    Generator,  // a list that is true even when empty, which is all that shows of Python's laziness
    Dict,
    Namespace,
    Loop,
    Callable,
  };

  // These are out of line because inlining them everywhere doubles the time to compile.
  Value();
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  // `name` is what was looked for, and appears in errors.
  static Value undefined(const Value& name);
  static Value none();
  static Value boolean(bool value);
  static Value integer(Integer value);
  static Value real(double value);
  static Value string(std::string_view text, bool marked = false);
  static Value string(MarkedText text);
  static Value list(List items, Kind kind = Kind::List);
  static Value dict(Dict entries);
  // Not owned, since namespaces can refer to each other.
  static Value name_space(Dict& entries);
  static Value loop(std::shared_ptr<Loop> loop);
  static Value callable(Callable callable);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_defined() const { return kind_ != Kind::Undefined; }
  bool is_integral() const { return kind_ == Kind::Bool || kind_ == Kind::Int; }
  bool is_number() const { return is_integral() || kind_ == Kind::Float; }
  bool is_list() const { return kind_ >= Kind::List && kind_ <= Kind::Generator; }
  bool is_true() const;

  Integer as_integer() const;
  double as_real() const;
  // Valid until the next concatenation.
  std::string_view as_string() const;
  const List& as_list() const;
  const Dict& as_dict() const;
  Dict& as_namespace() const;
  const Loop& as_loop() const;
  const Callable& as_callable() const;

  // Of a string, by bytes, with its marks.
  void append_to(MarkedText& out, size_t begin = 0, size_t end = std::string_view::npos) const;
  Value substring(size_t begin, size_t end) const;
  bool any_marked(size_t begin, size_t end) const;
  // Adding to the same string again and again takes linear time in all.
  Value concatenate(const Value& other) const;

  // What a loop over it would visit, as a list of some kind.
  Value iterate() const;
  size_t length() const;

  bool operator==(const Value& other) const;
  std::partial_ordering operator<=>(const Value& other) const;

  // "a string", or "'x' (undefined)".
  std::string describe() const;
  [[noreturn]] void fail_as(std::string_view wanted) const;

 private:
  Value(Kind kind, std::shared_ptr<void> object, int depth = 0);
  const MarkedText& buffer() const;

  Kind kind_ = Kind::Undefined;
  // A string is the first `integer_` bytes of its buffer. One that concatenation made belongs to a single rendering, so
  // the next concatenation may add to the buffer in place.
  bool growable_ = false;
  int depth_ = 0;
  double real_ = 0;
  Integer integer_ = 0;
  std::shared_ptr<void> object_;
};

// Keeps the order of insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  const Value* find(std::string_view key) const;
  const Value* find(const Value& key) const;
  void set(Value key, Value value);
  void set(std::string_view key, Value value) { set(Value::string(key), std::move(value)); }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  static constexpr size_t kAbsent = SIZE_MAX;
  static constexpr size_t kMostScanned = 16;

  size_t place_of(std::string_view key) const;
  size_t place_of(const Value& key) const;

  std::vector<Entry> entries_;
  std::unordered_map<std::string, size_t> later_places_;  // of the string keys past the first kMostScanned entries
};

struct Loop {
  Value items;
  size_t index = 0;
};

struct Statement;

// A global function, a method of `self`, or a macro.
struct Callable {
  std::string name;
  Value self;
  const Statement* macro = nullptr;
  size_t scope = 0;  // where the macro was defined
};

struct Arguments {
  List positional;
  Dict named;

  // Undefined if it was given neither way.
  Value get(size_t position, std::string_view name = {}) const;
  // As get, but None also counts as not given.
  Value get_or(size_t position, std::string_view name, const Value& otherwise) const;
};

}  // namespace minke::jinja
