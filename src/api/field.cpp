#include "api/field.h"

#include <algorithm>
#include <cmath>

#include "api/request_limits.h"
#include "api/request_memory.h"
#include "base/error.h"
#include "base/json.h"

namespace minke::api {
namespace {

// A tree takes up to fifty times the bytes of its text, so what it would hold is counted before it is built.
void check_tree_size(std::string_view text, std::string_view what, uint64_t most_bytes) {
  size_t values = 0;
  size_t members = 0;
  size_t allocations = 0;  // strings, lists and objects
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      in_string = !in_string;
      allocations += in_string ? 1 : 0;
    } else if (in_string) {
      i += text[i] == '\\' ? 1 : 0;
    } else {
      values += text[i] == ',' || text[i] == '[' || text[i] == '{' ? 1 : 0;
      members += text[i] == ':' ? 1 : 0;
      allocations += text[i] == '[' || text[i] == '{' ? 1 : 0;
    }
  }
  if (values > kMaxJsonValues) throw InputError("{} holds more than {} values.", what, kMaxJsonValues);
  if (members > kMaxJsonMembers) throw InputError("{} holds more than {} keys.", what, kMaxJsonMembers);
  const uint64_t bytes = parsing_bytes(text.size(), values, allocations);
  if (bytes > most_bytes) throw NoRoom::ever(bytes, most_bytes);
}

std::optional<int64_t> as_integer(const Json& value) {
  constexpr double kPastLargest = 0x1p63;
  if (value.is_number_unsigned()) {
    return static_cast<int64_t>(std::min<uint64_t>(value.get<uint64_t>(), std::numeric_limits<int64_t>::max()));
  }
  if (value.is_number_integer()) return value.get<int64_t>();
  if (!value.is_number_float()) return std::nullopt;
  const double number = value.get<double>();
  if (number != std::trunc(number) || std::abs(number) >= kPastLargest) return std::nullopt;
  return static_cast<int64_t>(number);
}

bool is_neutral(const Json& value) {
  if (value.is_array()) return std::all_of(value.begin(), value.end(), is_neutral);
  if (value.is_string()) return value.get_ref<const std::string&>().empty();
  if (value.is_boolean()) return !value.get<bool>();
  return value.is_number() ? value.get<double>() == 0 : value.empty();
}

std::string describe(const Json& value) {
  if (value.is_string()) return "a string";
  if (value.is_array()) return "a list";
  return value.is_object() ? "an object" : dump_json(value);
}

template <class Number>
std::string range_text(std::string_view kind, Number least, Number most) {
  if (most == std::numeric_limits<Number>::max()) return fmt::format("{} of at least {}", kind, least);
  return fmt::format("{} from {} to {}", kind, least, most);
}

}  // namespace

Field Field::parse(std::string_view text, std::string_view what, uint64_t most_bytes) {
  check_tree_size(text, what, most_bytes);
  Field root;
  root.value_ = std::make_shared<const Json>(parse_json(text, what));
  if (!root.is_object()) throw InputError("{} must be a JSON object, not {}.", what, describe(root.json()));
  if (root.json().size() > kMaxFields) throw InputError("{} has more than {} fields.", what, kMaxFields);
  return root;
}

Field::operator bool() const { return value_ && !value_->is_null(); }
bool Field::is_explicit_null() const { return value_ && value_->is_null(); }
bool Field::is_string() const { return value_ && value_->is_string(); }
bool Field::is_number() const { return value_ && value_->is_number(); }
bool Field::is_list() const { return value_ && value_->is_array(); }
bool Field::is_object() const { return value_ && value_->is_object(); }

Field Field::operator[](std::string_view key) const {
  const Json* found = nullptr;
  if (*this) {
    expect(is_object(), "an object");
    if (const auto place = value_->find(key); place != value_->end()) found = &*place;
  }
  return child(found, name_.empty() ? std::string(key) : fmt::format("{}.{}", name_, key));
}

std::vector<std::string_view> Field::keys() const {
  std::vector<std::string_view> keys;
  if (!*this) return keys;
  expect(is_object(), "an object");
  for (const auto& member : value_->get_ref<const Json::object_t&>()) keys.emplace_back(member.first);
  return keys;
}

Field Field::member(size_t index) const {
  const auto& [key, value] = value_->get_ref<const Json::object_t&>().data()[index];
  return child(&value, fmt::format("{}{}{:.64}", name_, name_.empty() ? "" : ".", key));
}

size_t Field::size(size_t most) const {
  if (!*this) return 0;
  expect(is_list(), "a list");
  if (value_->size() > most) reject(fmt::format("has {} items and may have {}", value_->size(), most));
  return value_->size();
}

Field Field::item(size_t index) const {
  return child(index < size() ? &json()[index] : nullptr, fmt::format("{}[{}]", name_, index));
}

const Field& Field::required() const {
  if (!*this) reject("is required");
  return *this;
}

std::optional<bool> Field::boolean() const {
  if (!*this) return std::nullopt;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::optional<std::string> Field::string(size_t most_bytes) const {
  if (!*this) return std::nullopt;
  expect(is_string(), "a string");
  const auto& text = value_->get_ref<const std::string&>();
  if (text.size() > most_bytes) reject(fmt::format("has {} bytes and may have {}", text.size(), most_bytes));
  return text;
}

std::optional<int64_t> Field::integer(int64_t least, int64_t most) const {
  if (!*this) return std::nullopt;
  const std::optional<int64_t> value = as_integer(json());
  if (!value || *value < least || *value > most) expect(false, range_text("an integer", least, most));
  return value;
}

std::optional<uint64_t> Field::bits() const {
  if (!*this) return std::nullopt;
  if (value_->is_number_unsigned()) return value_->get<uint64_t>();
  const std::optional<int64_t> value = as_integer(json());
  expect(value.has_value(), "a 64-bit integer");
  return static_cast<uint64_t>(*value);
}

std::optional<double> Field::number(double least, double most) const {
  if (!*this) return std::nullopt;
  const double value = is_number() ? value_->get<double>() : std::numeric_limits<double>::quiet_NaN();
  if (std::isnan(value) || value < least || value > most) expect(false, range_text("a number", least, most));
  return value;
}

std::vector<std::string> Field::strings(size_t most) const {
  if (is_string()) return {*string()};
  expect(!*this || is_list(), "a string or a list of strings");
  std::vector<std::string> strings(size(most));
  for (size_t i = 0; i < strings.size(); ++i) strings[i] = *item(i).required().string();
  return strings;
}

std::vector<TokenId> Field::token_ids(int vocabulary, size_t most) const {
  std::vector<TokenId> ids(size(most));
  for (size_t i = 0; i < ids.size(); ++i) {
    const int64_t id = as_integer(json()[i]).value_or(-1);
    if (id < 0 || id >= vocabulary) item(i).expect(false, range_text("a token id", 0, vocabulary - 1));
    ids[i] = static_cast<TokenId>(id);
  }
  return ids;
}

void Field::refuse_features(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (const Field field = (*this)[key]; field && !is_neutral(field.json())) field.reject("is not supported");
  }
}

void Field::reject(std::string_view complaint) const { throw InputError("`{}` {}.", name_, complaint); }

Field Field::child(const Json* value, std::string name) const {
  Field field;
  field.value_ = std::shared_ptr<const Json>(value_, value);
  field.name_ = std::move(name);
  return field;
}

void Field::expect(bool is_right, std::string_view kind) const {
  if (!is_right) reject(fmt::format("must be {}, not {}", kind, describe(json())));
}

}  // namespace minke::api
