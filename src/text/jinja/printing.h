#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace minke::jinja {

// Adds unmarked text, within the budget.
void write(MarkedText& out, std::string_view text);

// Python's str(), but an undefined value is empty.
void print(MarkedText& out, const Value& value);
Value to_string(const Value& value);

// The options of Python's json.dumps, with the defaults that transformers gives them.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool sort_keys = false;
};

Value to_json(const Value& value, const JsonStyle& style = {});

}  // namespace minke::jinja
