#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace minke::api {

// A JSON value in its written form. Replies are made of these and not of a tree: a token's event costs a few appends,
// and a cumulative stream writes each logprob once.
class JsonText {
 public:
  JsonText(std::nullptr_t = nullptr) : text_("null") {}
  JsonText(bool value) : text_(value ? "true" : "false") {}
  template <std::integral Integer>
  JsonText(Integer value) : text_(std::to_string(value)) {}
  JsonText(double value);
  // Invalid UTF-8 becomes U+FFFD, and whatever a client may take for a line break is escaped.
  JsonText(std::string_view value);
  JsonText(const std::string& value) : JsonText(std::string_view(value)) {}
  JsonText(const char* value) : JsonText(std::string_view(value)) {}
  template <class Value>
  JsonText(const std::optional<Value>& value) : JsonText(value ? JsonText(*value) : JsonText()) {}
  template <class Value>
  JsonText(const std::vector<Value>& values) : text_("[]") {
    for (const Value& value : values) push(value);
  }

  // Keys are written as they are, so they need no escapes. Others go through add_escaped().
  static JsonText object(std::initializer_list<std::pair<std::string_view, JsonText>> members = {});
  static JsonText list(std::initializer_list<JsonText> items = {});
  static JsonText written(std::string json);

  void add(std::string_view key, const JsonText& value);
  void add_escaped(std::string_view key, const JsonText& value);
  void push(const JsonText& item);

  const std::string& text() const& { return text_; }
  std::string text() && { return std::move(text_); }

 private:
  void insert(std::initializer_list<std::string_view> pieces);

  std::string text_;
};

}  // namespace minke::api
