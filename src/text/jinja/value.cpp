#include "text/jinja/value.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/unicode.h"

namespace minke::jinja {

Value::Value() = default;
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

// Every walk over a value recurses, its destruction included, so the depth is checked as it is built.
Value::Value(Kind kind, std::shared_ptr<void> object, int depth)
    : kind_(kind), depth_(depth), object_(std::move(object)) {
  check_nesting(depth);
}

Value Value::undefined(const Value& name) {
  Value value = name.is(Kind::String) ? name : Value();
  value.kind_ = Kind::Undefined;
  return value;
}

Value Value::none() { return {Kind::None, nullptr}; }

Value Value::boolean(bool value) {
  Value result(Kind::Bool, nullptr);
  result.integer_ = value ? 1 : 0;
  return result;
}

Value Value::integer(Integer value) {
  Value result(Kind::Int, nullptr);
  result.integer_ = value;
  return result;
}

Value Value::real(double value) {
  Value result(Kind::Float, nullptr);
  result.real_ = value;
  return result;
}

Value Value::string(std::string_view text, bool marked) {
  Budget::spend_on_text(0, text.size());
  return string(MarkedText(std::string(text), marked));
}

Value Value::string(MarkedText text) {
  Budget::spend_bytes(sizeof(MarkedText) + sizeof(Value));
  const size_t size = text.size();
  Value result(Kind::String, std::make_shared<MarkedText>(std::move(text)));
  result.integer_ = size;
  return result;
}

Value Value::list(List items, Kind kind) {
  Budget::spend_bytes((items.size() + 1) * sizeof(Value));
  int depth = 0;
  for (const Value& item : items) depth = std::max(depth, item.depth_);
  return {kind, std::make_shared<List>(std::move(items)), depth + 1};
}

Value Value::dict(Dict entries) {
  Budget::spend_bytes(sizeof(Dict));
  int depth = 0;
  for (const auto& [key, value] : entries.entries()) depth = std::max({depth, key.depth_, value.depth_});
  return {Kind::Dict, std::make_shared<Dict>(std::move(entries)), depth + 1};
}

Value Value::name_space(Dict& entries) {
  Budget::spend_bytes(sizeof(Dict));
  return {Kind::Namespace, std::shared_ptr<void>(std::shared_ptr<void>(), &entries)};
}

Value Value::loop(std::shared_ptr<Loop> loop) {
  const int depth = loop->items.depth_ + 1;
  return {Kind::Loop, std::move(loop), depth};
}

Value Value::callable(Callable callable) {
  const int depth = callable.self.depth_ + 1;
  return {Kind::Callable, std::make_shared<Callable>(std::move(callable)), depth};
}

bool Value::is_true() const {
  switch (kind_) {
    case Kind::Undefined:
    case Kind::None:
      return false;
    case Kind::Bool:
    case Kind::Int:
    case Kind::String:
      return integer_ != 0;
    case Kind::Float:
      return real_ != 0;
    case Kind::List:
    case Kind::Tuple:
    case Kind::Dict:
      return length() != 0;
    default:
      return true;
  }
}

Integer Value::as_integer() const {
  if (!is_integral()) fail_as("an integer");
  return integer_;
}

double Value::as_real() const {
  if (!is_number()) fail_as("a number");
  return is(Kind::Float) ? real_ : static_cast<double>(integer_);
}

const MarkedText& Value::buffer() const {
  if (!is(Kind::String)) fail_as("a string");
  return *static_cast<const MarkedText*>(object_.get());
}

std::string_view Value::as_string() const { return {buffer().bytes().data(), static_cast<size_t>(integer_)}; }

const List& Value::as_list() const {
  if (!is_list()) fail_as("a list");
  return *static_cast<const List*>(object_.get());
}

const Dict& Value::as_dict() const {
  if (!is(Kind::Dict)) fail_as("a mapping");
  return *static_cast<const Dict*>(object_.get());
}

Dict& Value::as_namespace() const {
  if (!is(Kind::Namespace)) fail_as("a namespace");
  return *static_cast<Dict*>(object_.get());
}

const Loop& Value::as_loop() const {
  if (!is(Kind::Loop)) fail_as("a loop");
  return *static_cast<const Loop*>(object_.get());
}

const Callable& Value::as_callable() const {
  if (!is(Kind::Callable)) fail_as("a function");
  return *static_cast<const Callable*>(object_.get());
}

void Value::append_to(MarkedText& out, size_t begin, size_t end) const {
  end = std::min(end, as_string().size());
  Budget::spend_on_text(out.size(), end - begin);
  out.append(buffer(), begin, end);
}

Value Value::substring(size_t begin, size_t end) const {
  if (begin == 0 && end == as_string().size()) return *this;
  MarkedText part;
  append_to(part, begin, end);
  return string(std::move(part));
}

bool Value::any_marked(size_t begin, size_t end) const { return buffer().any_marked(begin, end); }

Value Value::concatenate(const Value& other) const {
  Value result = *this;
  if (!growable_ || as_string().size() != buffer().size() || object_ == other.object_) {
    MarkedText copy;
    append_to(copy);
    result = string(std::move(copy));
    result.growable_ = true;
  }
  auto& text = *static_cast<MarkedText*>(result.object_.get());
  other.append_to(text);
  result.integer_ = text.size();
  return result;
}

Value Value::iterate() const {
  if (is_list()) return *this;
  List items;
  if (is(Kind::Dict)) {
    for (const auto& [key, value] : as_dict().entries()) items.push_back(key);
  } else if (is(Kind::String)) {
    const std::string_view text = as_string();
    for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
      end += first_char(text.substr(begin)).size;
      items.push_back(substring(begin, end));
    }
  } else if (is_defined()) {
    fail_as("something to loop over");
  }
  return list(std::move(items));
}

size_t Value::length() const {
  if (is_list()) return as_list().size();
  if (is(Kind::Dict)) return as_dict().entries().size();
  if (is(Kind::Loop)) return as_loop().items.length();
  if (!is_defined()) return 0;
  if (!is(Kind::String)) fail_as("something with a length");
  Budget::spend_bytes(as_string().size());
  size_t count = 0;
  for (std::string_view rest = as_string(); !rest.empty(); rest.remove_prefix(first_char(rest).size)) ++count;
  return count;
}

bool Value::operator==(const Value& other) const {
  Budget::spend(1);
  if (is_number() && other.is_number()) return std::is_eq(*this <=> other);
  if (kind_ != other.kind_) return false;
  if (!is_defined()) return true;
  if (is(Kind::String)) return integer_ == other.integer_ && std::is_eq(*this <=> other);
  if (is_list()) return as_list() == other.as_list();
  if (!is(Kind::Dict)) return object_ == other.object_;
  return length() == other.length() && std::ranges::all_of(as_dict().entries(), [&](const Dict::Entry& entry) {
           const Value* theirs = other.as_dict().find(entry.first);
           return theirs != nullptr && *theirs == entry.second;
         });
}

std::partial_ordering Value::operator<=>(const Value& other) const {
  Budget::spend(1);
  if (is_integral() && other.is_integral()) return integer_ <=> other.integer_;
  if (is_number() && other.is_number()) return as_real() <=> other.as_real();
  if (is(Kind::String) && other.is(Kind::String)) {
    Budget::spend_bytes(std::min(as_string().size(), other.as_string().size()));
    return as_string() <=> other.as_string();
  }
  if (!is_list() || kind_ != other.kind_) throw InputError("{} and {} have no order", describe(), other.describe());
  const auto [mine, theirs] = std::ranges::mismatch(as_list(), other.as_list());
  if (mine == as_list().end() || theirs == other.as_list().end()) return length() <=> other.length();
  return *mine <=> *theirs;
}

std::string Value::describe() const {
  static constexpr std::array kNames = {"an undefined value", "none",   "a boolean", "an integer",  "a float",
                                        "a string",           "a list", "a tuple",   "a generator", "a mapping",
                                        "a namespace",        "a loop", "a function"};
  if (is_defined() || !object_) return kNames[static_cast<size_t>(kind_)];
  Value name = *this;
  name.kind_ = Kind::String;
  return fmt::format("the undefined '{:.80}'", name.as_string());
}

void Value::fail_as(std::string_view wanted) const { throw InputError("{} is used as {}", describe(), wanted); }

const Value* Dict::find(std::string_view key) const {
  const size_t place = place_of(key);
  return place == kAbsent ? nullptr : &entries_[place].second;
}

const Value* Dict::find(const Value& key) const {
  const size_t place = place_of(key);
  return place == kAbsent ? nullptr : &entries_[place].second;
}

void Dict::set(Value key, Value value) {
  if (const size_t place = place_of(key); place != kAbsent) {
    entries_[place].second = std::move(value);
    return;
  }
  Budget::spend_bytes(sizeof(Entry));
  if (entries_.size() >= kMostScanned && key.is(Value::Kind::String)) {
    later_places_.emplace(key.as_string(), entries_.size());
  }
  entries_.emplace_back(std::move(key), std::move(value));
}

size_t Dict::place_of(std::string_view key) const {
  Budget::spend_bytes(key.size());
  for (size_t place = 0; place < std::min(entries_.size(), kMostScanned); ++place) {
    const Value& mine = entries_[place].first;
    if (mine.is(Value::Kind::String) && mine.as_string() == key) return place;
  }
  if (later_places_.empty()) return kAbsent;
  const auto found = later_places_.find(std::string(key));
  return found == later_places_.end() ? kAbsent : found->second;
}

size_t Dict::place_of(const Value& key) const {
  if (key.is(Value::Kind::String)) return place_of(key.as_string());
  const auto found = std::ranges::find(entries_, key, &Entry::first);
  return found == entries_.end() ? kAbsent : found - entries_.begin();
}

Value Arguments::get(size_t position, std::string_view name) const {
  if (position < positional.size()) return positional[position];
  const Value* value = named.find(name);
  return value != nullptr ? *value : Value();
}

Value Arguments::get_or(size_t position, std::string_view name, const Value& otherwise) const {
  const Value value = get(position, name);
  return value.is_defined() && !value.is(Value::Kind::None) ? value : otherwise;
}

}  // namespace minke::jinja
