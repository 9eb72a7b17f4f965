#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/from_json.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace minke::jinja {
namespace {

using Kind = Value::Kind;

// Text

template <Case kCase>
Value case_filter(const Value& self, const Arguments&) {
  return change_case(to_string(self), kCase);
}

Value string_filter(const Value& self, const Arguments&) { return to_string(self); }

Value trim_filter(const Value& self, const Arguments& arguments) {
  return strip(to_string(self), Side::Both, arguments.get(0, "chars"));
}

Value replace_filter(const Value& self, const Arguments& arguments) {
  return replace(to_string(self), to_string(arguments.get(0, "old")), to_string(arguments.get(1, "new")),
                 arguments.get_or(2, "count", Value::integer(-1)).as_integer());
}

Value format_filter(const Value& self, const Arguments& arguments) {
  return format_percent(to_string(self), arguments.positional);
}

Value escape_filter(const Value& self, const Arguments&) {
  MarkedText text;
  translate(text, to_string(self), [](char32_t code) {
    constexpr const char* kEntities[] = {"&amp;", "&lt;", "&gt;", "&#34;", "&#39;"};
    const size_t place = std::u32string_view(U"&<>\"'").find(code);
    return place == std::u32string_view::npos ? "" : kEntities[place];
  });
  return Value::string(std::move(text));
}

// An indent is given as its text or as a number of spaces.
Value indentation(const Value& width) {
  return width.is(Kind::String) ? width : apply(Operator::Multiply, Value::string(" "), width);
}

Value indent_filter(const Value& self, const Arguments& arguments) {
  const Value indent = indentation(arguments.get_or(0, "width", Value::integer(4)));
  const bool first = arguments.get(1, "first").is_true();
  const bool blank = arguments.get(2, "blank").is_true();
  const Value newline = Value::string("\n");
  List lines = split_lines(self.concatenate(newline), false);
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i == 0 ? first : blank || lines[i].is_true()) lines[i] = indent.concatenate(lines[i]);
  }
  return join(lines, newline);
}

Value to_json_filter(const Value& self, const Arguments& arguments) {
  JsonStyle style{.ensure_ascii = arguments.get(0, "ensure_ascii").is_true(),
                  .sort_keys = arguments.get(3, "sort_keys").is_true()};
  if (const Value indent = arguments.get_or(1, "indent", {}); indent.is_defined()) {
    style.indent = indentation(indent).as_string();
    style.item_separator = ",";
  }
  if (const Value separators = arguments.get_or(2, "separators", {}); separators.is_defined()) {
    style.item_separator = get_item(separators, Value::integer(0)).as_string();
    style.key_separator = get_item(separators, Value::integer(1)).as_string();
  }
  return to_json(self, style);
}

// Not in transformers, but community templates for DeepSeek use it.
Value from_json_filter(const Value& self, const Arguments&) {
  Budget::spend(self.as_string().size());
  return parse_json_value(self, "what from_json is given");
}

// Numbers

template <class Number>
std::optional<Number> parse_number(const Value& value) {
  if (!value.is_defined()) value.fail_as("a number");
  if (!value.is(Kind::String)) return std::nullopt;
  Budget::spend_bytes(value.as_string().size());
  std::string_view text = strip_spaces(value.as_string(), Side::Both);
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

Value float_filter(const Value& self, const Arguments& arguments) {
  const std::optional<double> number = self.is_number() ? self.as_real() : parse_number<double>(self);
  return number ? Value::real(*number) : arguments.get_or(0, "default", Value::real(0));
}

Value int_filter(const Value& self, const Arguments& arguments) {
  if (self.is_integral()) return Value::integer(self.as_integer());
  if (const auto whole = parse_number<int64_t>(self)) return Value::integer(*whole);
  const std::optional<double> number = self.is_number() ? self.as_real() : parse_number<double>(self);
  if (number && std::abs(*number) < 1e30) return Value::integer(static_cast<Integer>(*number));
  return arguments.get_or(0, "default", Value::integer(0));
}

Value abs_filter(const Value& self, const Arguments&) {
  return apply(Operator::Multiply, self, Value::integer(std::signbit(self.as_real()) ? -1 : 1));
}

Value round_filter(const Value& self, const Arguments& arguments) {
  const Integer digits = arguments.get_or(0, "precision", Value::integer(0)).as_integer();
  if (digits < 0 || digits > 20) throw InputError("round supports from 0 to 20 digits");
  const Value method = arguments.get_or(1, "method", Value::string("common"));
  if (method.as_string() == "common") {
    // Python rounds the exact decimal expansion, as printing does.
    if (self.is_integral()) return self;
    return float_filter(Value::string(fmt::format("{:.{}f}", self.as_real(), static_cast<int>(digits))), {});
  }
  const double scale = std::pow(10.0, static_cast<double>(digits));
  const double scaled = self.as_real() * scale;
  return Value::real((method.as_string() == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale);
}

// Collections

// `path` is an index or a dotted string such as "function.name". Undefined means the item itself.
Value follow_path(Value item, const Value& path) {
  if (!path.is(Kind::String)) return path.is_defined() ? get_item(item, path) : item;
  for (const Value& step : split(path, Value::string("."))) {
    const std::optional<int64_t> index = parse_number<int64_t>(step);
    item = get_item(item, index ? Value::integer(*index) : step);
  }
  return item;
}

List pluck(const Value& items, const Value& path) {
  List values = items.iterate().as_list();
  Budget::spend_bytes(values.size() * sizeof(Value));
  for (Value& value : values) value = follow_path(value, path);
  return values;
}

List sort_keys(const Value& items, const Value& case_sensitive, const Value& path) {
  List keys = pluck(items, path);
  for (Value& key : keys) {
    if (key.is(Kind::String) && !case_sensitive.is_true()) key = change_case(key, Case::Lower);
  }
  return keys;
}

// What is left for an inner filter or test, after the `used` arguments that choose it.
Arguments forwarded(const Arguments& arguments, size_t used) {
  used = std::min(used, arguments.positional.size());
  return {List(arguments.positional.begin() + static_cast<ptrdiff_t>(used), arguments.positional.end()),
          arguments.named};
}

// Jinja's lazy filters take anything false, such as none, to be empty.
Value items_unless_false(const Value& self) { return self.is_true() ? self.iterate() : Value::list({}); }

template <bool kByAttribute, bool kWanted>
Value select_filter(const Value& self, const Arguments& arguments) {
  const Value path = kByAttribute ? arguments.get(0) : Value();
  const Value test = arguments.get(kByAttribute ? 1 : 0);
  const Arguments test_arguments = forwarded(arguments, kByAttribute ? 2 : 1);
  const Value items = items_unless_false(self);
  List kept;
  for (const Value& item : items.as_list()) {
    Budget::spend(1);
    Value verdict = follow_path(item, path);
    if (test.is_defined()) verdict = call_test(test.as_string(), verdict, test_arguments);
    if (verdict.is_true() == kWanted) kept.push_back(item);
  }
  return Value::list(std::move(kept), Kind::Generator);
}

Value map_filter(const Value& self, const Arguments& arguments) {
  const bool by_attribute = arguments.positional.empty();
  List values = pluck(items_unless_false(self), by_attribute ? arguments.get(0, "attribute") : Value());
  const Arguments filter_arguments = forwarded(arguments, 1);
  for (Value& value : values) {
    if (!by_attribute) {
      const std::string_view name = arguments.positional[0].as_string();
      if (name == "map") throw InputError("map cannot apply map");  // it would recurse once for each argument
      value = call_filter(name, value, filter_arguments);
    } else if (!value.is_defined()) {
      value = arguments.get_or(0, "default", value);
    }
  }
  return Value::list(std::move(values), Kind::Generator);
}

Value sort_filter(const Value& self, const Arguments& arguments) {
  const List keys = sort_keys(self, arguments.get(1, "case_sensitive"), arguments.get_or(2, "attribute", {}));
  return Value::list(sorted(self.iterate().as_list(), keys, arguments.get(0, "reverse").is_true()));
}

Value dict_sort_filter(const Value& self, const Arguments& arguments) {
  const Value pairs = Value::list(item_pairs(self.as_dict()));
  const bool by_value = arguments.get(1, "by") == Value::string("value");
  const List keys = sort_keys(pairs, arguments.get(0, "case_sensitive"), Value::integer(by_value ? 1 : 0));
  return Value::list(sorted(pairs.as_list(), keys, arguments.get(2, "reverse").is_true()));
}

template <bool kGreatest>
Value extreme_filter(const Value& self, const Arguments& arguments) {
  const List keys = sort_keys(self, arguments.get(0, "case_sensitive"), arguments.get_or(1, "attribute", {}));
  return keys.empty() ? Value() : sorted(self.iterate().as_list(), keys, kGreatest).front();
}

Value unique_filter(const Value& self, const Arguments& arguments) {
  const Value items = self.iterate();
  const List keys = sort_keys(items, arguments.get(0, "case_sensitive"), arguments.get_or(1, "attribute", {}));
  Dict seen;
  List kept;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (seen.find(keys[i]) == nullptr) kept.push_back(items.as_list()[i]);
    seen.set(keys[i], {});
  }
  return Value::list(std::move(kept), Kind::Generator);
}

Value sum_filter(const Value& self, const Arguments& arguments) {
  Value sum = arguments.get_or(1, "start", Value::integer(0));
  for (const Value& value : pluck(self, arguments.get_or(0, "attribute", {}))) sum = apply(Operator::Add, sum, value);
  return sum;
}

Value join_filter(const Value& self, const Arguments& arguments) {
  return join(pluck(self, arguments.get_or(1, "attribute", {})), arguments.get(0, "d"));
}

Value reverse_filter(const Value& self, const Arguments&) {
  const bool is_text = self.is(Kind::String);
  const Value reversed = get_slice(is_text ? self : self.iterate(), Value::none(), Value::none(), Value::integer(-1));
  return is_text ? reversed : Value::list(reversed.as_list(), Kind::Generator);
}

template <int kIndex>
Value end_filter(const Value& self, const Arguments&) {
  return get_item(self.is(Kind::String) ? self : self.iterate(), Value::integer(kIndex));
}

Value items_filter(const Value& self, const Arguments&) {
  return Value::list(self.is_defined() ? item_pairs(self.as_dict()) : List(), Kind::Generator);
}

Value length_filter(const Value& self, const Arguments&) { return Value::integer(self.length()); }

Value default_filter(const Value& self, const Arguments& arguments) {
  if (arguments.get(1, "boolean").is_true() ? self.is_true() : self.is_defined()) return self;
  return arguments.positional.empty() ? arguments.get_or(0, "default_value", Value::string("")) : arguments.get(0);
}

constexpr NamedBuiltin kFilters[] = {
    {"length", length_filter},
    {"count", length_filter},
    {"trim", trim_filter},
    {"tojson", to_json_filter},
    {"from_json", from_json_filter},
    {"string", string_filter},
    {"safe", string_filter},
    {"default", default_filter},
    {"d", default_filter},
    {"upper", case_filter<Case::Upper>},
    {"lower", case_filter<Case::Lower>},
    {"capitalize", case_filter<Case::Capitalized>},
    {"title", case_filter<Case::JinjaTitle>},
    {"replace", replace_filter},
    {"format", format_filter},
    {"indent", indent_filter},
    {"escape", escape_filter},
    {"e", escape_filter},
    {"int", int_filter},
    {"float", float_filter},
    {"abs", abs_filter},
    {"round", round_filter},
    {"list", [](const Value& self, const Arguments&) { return Value::list(self.iterate().as_list()); }},
    {"items", items_filter},
    {"first", end_filter<0>},
    {"last", end_filter<-1>},
    {"reverse", reverse_filter},
    {"join", join_filter},
    {"map", map_filter},
    {"select", select_filter<false, true>},
    {"reject", select_filter<false, false>},
    {"selectattr", select_filter<true, true>},
    {"rejectattr", select_filter<true, false>},
    {"sort", sort_filter},
    {"dictsort", dict_sort_filter},
    {"unique", unique_filter},
    {"min", extreme_filter<false>},
    {"max", extreme_filter<true>},
    {"sum", sum_filter},
};

}  // namespace

Value call_filter(std::string_view name, const Value& self, const Arguments& arguments) {
  const Builtin filter = find_builtin(kFilters, name);
  if (filter == nullptr) throw InputError("the filter '{:.80}' is not supported", name);
  return filter(self, arguments);
}

}  // namespace minke::jinja
