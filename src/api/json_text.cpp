#include "api/json_text.h"

#include <charconv>
#include <cmath>

#include "text/unicode.h"

namespace minke::api {
namespace {

// Python's line splitting, which HTTP clients use, also breaks at the last three.
bool needs_escape(char32_t code) { return code < 0x20 || code == 0x85 || code == 0x2028 || code == 0x2029; }

void append_escape(std::string& text, char32_t code) {
  text += "\\u";
  for (int shift = 12; shift >= 0; shift -= 4) text += "0123456789abcdef"[(code >> shift) & 15];
}

}  // namespace

JsonText::JsonText(double value) : JsonText() {
  if (!std::isfinite(value)) return;
  char digits[32];
  text_.assign(digits, std::to_chars(digits, std::end(digits), value).ptr);
  if (text_.find_first_of(".e") == std::string::npos) text_ += ".0";
}

JsonText::JsonText(std::string_view value) {
  text_.reserve(value.size() + 2);
  text_ += '"';
  while (!value.empty()) {
    const auto [code, size, form] = first_char(value);
    if (form != Utf8Char::Form::Whole) {
      text_ += "\uFFFD";
    } else if (code == '"' || code == '\\') {
      text_ += {'\\', value.front()};
    } else if (code == '\n') {
      text_ += "\\n";
    } else if (needs_escape(code)) {
      append_escape(text_, code);
    } else {
      text_ += value.substr(0, size);
    }
    value.remove_prefix(size);
  }
  text_ += '"';
}

JsonText JsonText::object(std::initializer_list<std::pair<std::string_view, JsonText>> members) {
  JsonText object = written("{}");
  for (const auto& [key, value] : members) object.add(key, value);
  return object;
}

JsonText JsonText::list(std::initializer_list<JsonText> items) {
  JsonText list = written("[]");
  for (const JsonText& item : items) list.push(item);
  return list;
}

JsonText JsonText::written(std::string json) {
  JsonText value;
  value.text_ = std::move(json);
  return value;
}

void JsonText::add(std::string_view key, const JsonText& value) { insert({"\"", key, "\":", value.text_}); }

void JsonText::add_escaped(std::string_view key, const JsonText& value) {
  insert({JsonText(key).text_, ":", value.text_});
}

void JsonText::push(const JsonText& item) { insert({item.text_}); }

void JsonText::insert(std::initializer_list<std::string_view> pieces) {
  const char closer = text_.back();
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  for (const std::string_view piece : pieces) text_ += piece;
  text_ += closer;
}

}  // namespace minke::api
