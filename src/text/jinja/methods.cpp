#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

// Python's methods, and the global functions that Jinja and transformers add.
namespace minke::jinja {
namespace {

template <Side kSide>
Value strip_method(const Value& self, const Arguments& arguments) {
  return strip(self, kSide, arguments.get(0));
}

template <Side kSide>
Value split_method(const Value& self, const Arguments& arguments) {
  const Integer most = arguments.get_or(1, "maxsplit", Value::integer(-1)).as_integer();
  return Value::list(split(self, arguments.get(0, "sep"), most, kSide));
}

template <Case kCase>
Value case_method(const Value& self, const Arguments&) {
  return change_case(self, kCase);
}

bool has_affix(const Value& text, const Value& affix, Side side) {
  Budget::spend_bytes(affix.as_string().size());
  return side == Side::Left ? text.as_string().starts_with(affix.as_string())
                            : text.as_string().ends_with(affix.as_string());
}

void refuse_range_arguments(const Arguments& arguments) {
  if (arguments.positional.size() > 1) throw InputError("searching part of a string is not supported");
}

template <Side kSide>
Value affix_method(const Value& self, const Arguments& arguments) {
  refuse_range_arguments(arguments);
  const Value affixes = arguments.get(0);
  const auto matches = [&](const Value& affix) { return has_affix(self, affix, kSide); };
  return Value::boolean(affixes.is_list() ? std::ranges::any_of(affixes.as_list(), matches) : matches(affixes));
}

template <Side kSide>
Value remove_affix_method(const Value& self, const Arguments& arguments) {
  const Value affix = arguments.get(0);
  const size_t cut = has_affix(self, affix, kSide) ? affix.as_string().size() : 0;
  const size_t size = self.as_string().size();
  return kSide == Side::Left ? self.substring(cut, size) : self.substring(0, size - cut);
}

template <Side kSide>
Value search_method(const Value& self, const Arguments& arguments) {
  refuse_range_arguments(arguments);
  const Value part = arguments.get(0);
  const size_t place = find_part(self.as_string(), part.as_string(), kSide);
  return Value::integer(place == std::string_view::npos ? -1 : Integer{self.substring(0, place).length()});
}

Value count_parts_method(const Value& self, const Arguments& arguments) {
  refuse_range_arguments(arguments);
  const Value part = arguments.get(0);
  return Value::integer(part.as_string().empty() ? self.length() + 1 : split(self, part).size() - 1);
}

Value replace_method(const Value& self, const Arguments& arguments) {
  return replace(self, arguments.get(0), arguments.get(1),
                 arguments.get_or(2, "count", Value::integer(-1)).as_integer());
}

Value join_method(const Value& self, const Arguments& arguments) {
  return join(arguments.get(0).iterate().as_list(), self);
}

Value split_lines_method(const Value& self, const Arguments& arguments) {
  return Value::list(split_lines(self, arguments.get(0, "keepends").is_true()));
}

Value is_space_method(const Value& self, const Arguments&) {
  return Value::boolean(self.is_true() && strip_spaces(self.as_string(), Side::Left).empty());
}

constexpr NamedBuiltin kStringMethods[] = {
    {"strip", strip_method<Side::Both>},
    {"lstrip", strip_method<Side::Left>},
    {"rstrip", strip_method<Side::Right>},
    {"split", split_method<Side::Left>},
    {"rsplit", split_method<Side::Right>},
    {"splitlines", split_lines_method},
    {"startswith", affix_method<Side::Left>},
    {"endswith", affix_method<Side::Right>},
    {"removeprefix", remove_affix_method<Side::Left>},
    {"removesuffix", remove_affix_method<Side::Right>},
    {"find", search_method<Side::Left>},
    {"rfind", search_method<Side::Right>},
    {"count", count_parts_method},
    {"replace", replace_method},
    {"join", join_method},
    {"format", format_braces},
    {"upper", case_method<Case::Upper>},
    {"lower", case_method<Case::Lower>},
    {"capitalize", case_method<Case::Capitalized>},
    {"title", case_method<Case::PythonTitle>},
    {"isspace", is_space_method},
};

Value get_method(const Value& self, const Arguments& arguments) {
  if (const Value* value = self.as_dict().find(arguments.get(0))) return *value;
  return arguments.positional.size() > 1 ? arguments.positional[1] : Value::none();
}

Value values_method(const Value& self, const Arguments&) {
  List values;
  for (const auto& [key, value] : self.as_dict().entries()) values.push_back(value);
  return Value::list(std::move(values));
}

constexpr NamedBuiltin kDictMethods[] = {
    {"get", get_method},
    {"items", [](const Value& self, const Arguments&) { return Value::list(item_pairs(self.as_dict())); }},
    {"keys", [](const Value& self, const Arguments&) { return self.iterate(); }},
    {"values", values_method},
};

Value index_method(const Value& self, const Arguments& arguments) {
  const auto found = std::ranges::find(self.as_list(), arguments.get(0));
  if (found == self.as_list().end()) throw InputError("index() is given something that is not in the list");
  return Value::integer(found - self.as_list().begin());
}

Value count_items_method(const Value& self, const Arguments& arguments) {
  return Value::integer(std::ranges::count(self.as_list(), arguments.get(0)));
}

constexpr NamedBuiltin kListMethods[] = {{"index", index_method}, {"count", count_items_method}};

Value cycle_method(const Value& self, const Arguments& arguments) {
  if (arguments.positional.empty()) throw InputError("loop.cycle() is given nothing to cycle through");
  return arguments.positional[self.as_loop().index % arguments.positional.size()];
}

Value range_function(const Value&, const Arguments& arguments) {
  constexpr size_t kLongestRange = 100'000;  // as in Jinja's sandbox
  const bool has_start = arguments.positional.size() > 1;
  const Integer stop = arguments.get(has_start ? 1 : 0).as_integer();
  const Integer step = arguments.get_or(2, "step", Value::integer(1)).as_integer();
  if (step == 0) throw InputError("a range has a step of zero");
  List numbers;
  for (Integer i = has_start ? arguments.get(0).as_integer() : 0; step > 0 ? i < stop : i > stop; i += step) {
    if (numbers.size() == kLongestRange) throw InputError("a range is longer than the limit of {}", kLongestRange);
    numbers.push_back(Value::integer(i));
  }
  return Value::list(std::move(numbers));
}

Value strftime_now_function(const Value&, const Arguments& arguments) {
  const std::string format(arguments.get(0, "format").as_string());
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  char text[1024];
  Budget::spend_bytes(format.size() + sizeof(text));
  return Value::string(std::string_view(text, std::strftime(text, sizeof(text), format.c_str(), &local)));
}

Value raise_exception_function(const Value&, const Arguments& arguments) {
  throw InputError("{:.1000}", to_string(arguments.get(0, "message")).as_string());
}

constexpr NamedBuiltin kFunctions[] = {
    {"range", range_function},
    {"dict", [](const Value&, const Arguments& arguments) { return Value::dict(make_dict(arguments)); }},
    {"strftime_now", strftime_now_function},
    {"raise_exception", raise_exception_function},
};

}  // namespace

Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &NamedBuiltin::name);
  return found == table.end() ? nullptr : found->call;
}

Builtin find_method(const Value& self, std::string_view name) {
  if (self.is(Value::Kind::String)) return find_builtin(kStringMethods, name);
  if (self.is(Value::Kind::Dict)) return find_builtin(kDictMethods, name);
  if (self.is_list()) return find_builtin(kListMethods, name);
  return self.is(Value::Kind::Loop) && name == "cycle" ? cycle_method : nullptr;
}

Builtin find_function(std::string_view name) { return find_builtin(kFunctions, name); }

Dict make_dict(const Arguments& arguments) {
  const Value source = arguments.get(0);
  const Value pairs = source.is(Value::Kind::Dict) ? Value::list(item_pairs(source.as_dict())) : source.iterate();
  Dict dict;
  for (const Value& pair : pairs.as_list()) {
    if (pair.as_list().size() != 2) pair.fail_as("a pair");
    dict.set(pair.as_list()[0], pair.as_list()[1]);
  }
  for (const auto& [key, value] : arguments.named.entries()) dict.set(key, value);
  return dict;
}

List item_pairs(const Dict& dict) {
  List pairs;
  for (const auto& [key, value] : dict.entries()) pairs.push_back(Value::list({key, value}, Value::Kind::Tuple));
  return pairs;
}

}  // namespace minke::jinja
