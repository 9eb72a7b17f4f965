#include "text/jinja/printing.h"

#include <cmath>

#include <utf8proc.h>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace minke::jinja {
namespace {

using Kind = Value::Kind;

std::string float_text(double value, std::string_view infinity, std::string_view not_a_number) {
  if (std::isnan(value)) return std::string(not_a_number);
  if (std::isinf(value)) return fmt::format("{}{}", value < 0 ? "-" : "", infinity);
  const std::string text = fmt::format("{}", value);  // the shortest, and with an exponent just where Python has one
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

bool is_printable(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

std::string python_escape(uint32_t code, char quote) {
  if (code == '\\' || std::cmp_equal(code, int{quote})) return {'\\', static_cast<char>(code)};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (is_printable(code)) return {};
  if (code < 0x100) return fmt::format("\\x{:02x}", code);
  return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(uint32_t code, bool ensure_ascii) {
  if (code > '\\' && (code < 0x7F || !ensure_ascii)) return {};
  if (code >= 0x10000) return fmt::format("\\u{:x}\\u{:x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
  if (code >= 0x7F) return fmt::format("\\u{:04x}", code);
  const size_t place = std::string_view("\"\\\n\r\t\b\f").find(static_cast<char>(code));
  if (place != std::string_view::npos) return {'\\', "\"\\nrtbf"[place]};
  return code < ' ' ? fmt::format("\\u{:04x}", code) : std::string();
}

void print_repr(MarkedText& out, const Value& value) {
  if (!value.is_defined()) return write(out, "Undefined");
  if (!value.is(Kind::String)) return print(out, value);
  const std::string_view quote = value.as_string().contains('\'') && !value.as_string().contains('"') ? "\"" : "'";
  write(out, quote);
  translate(out, value, [&](char32_t code) { return python_escape(code, quote[0]); });
  write(out, quote);
}

void print_list(MarkedText& out, const Value& list) {
  const bool tuple = list.is(Kind::Tuple);
  write(out, tuple ? "(" : "[");
  std::string_view separator;
  for (const Value& item : list.as_list()) {
    write(out, std::exchange(separator, ", "));
    print_repr(out, item);
  }
  write(out, !tuple ? "]" : list.length() == 1 ? ",)" : ")");
}

void print_dict(MarkedText& out, const Dict& dict) {
  write(out, "{");
  std::string_view separator;
  for (const auto& [key, value] : dict.entries()) {
    write(out, std::exchange(separator, ", "));
    print_repr(out, key);
    write(out, ": ");
    print_repr(out, value);
  }
  write(out, "}");
}

class JsonWriter {
 public:
  JsonWriter(MarkedText& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write_value(const Value& value) {
    switch (value.kind()) {
      case Kind::None:
        return write(out_, "null");
      case Kind::Bool:
        return write(out_, value.is_true() ? "true" : "false");
      case Kind::Int:
        return print(out_, value);
      case Kind::Float:
        return write(out_, float_text(value.as_real(), "Infinity", "NaN"));
      case Kind::String:
        write(out_, "\"");
        translate(out_, value, [&](char32_t code) { return json_escape(code, style_.ensure_ascii); });
        return write(out_, "\"");
      case Kind::List:
      case Kind::Tuple:
        return write_members("[", "]", value.as_list(), nullptr);
      case Kind::Dict:
        return write_object(value);
      default:
        value.fail_as("JSON");
    }
  }

 private:
  void write_object(const Value& object) {
    const Value keys = object.iterate();
    write_members("{", "}", style_.sort_keys ? sorted(keys.as_list(), keys.as_list()) : keys.as_list(),
                  &object.as_dict());
  }

  // The items of an array, or the keys of `object`.
  void write_members(std::string_view open, std::string_view close, const List& members, const Dict* object) {
    write(out_, open);
    ++level_;
    std::string_view separator;
    for (const Value& member : members) {
      write(out_, std::exchange(separator, style_.item_separator));
      start_line();
      write_value(object == nullptr || member.is(Kind::String) ? member : to_json(member));
      if (object == nullptr) continue;
      write(out_, style_.key_separator);
      const Value* value = object->find(member);
      write_value(value != nullptr ? *value : Value());  // a NaN key equals nothing
    }
    --level_;
    if (!members.empty()) start_line();
    write(out_, close);
  }

  void start_line() {
    if (!style_.indent) return;
    write(out_, "\n");
    for (int i = 0; i < level_; ++i) write(out_, *style_.indent);
  }

  MarkedText& out_;
  const JsonStyle& style_;
  int level_ = 0;
};

}  // namespace

void write(MarkedText& out, std::string_view text) {
  Budget::spend_on_text(out.size(), text.size());
  out.append(text);
}

void print(MarkedText& out, const Value& value) {
  switch (value.kind()) {
    case Kind::Undefined:
      return;
    case Kind::None:
      return write(out, "None");
    case Kind::Bool:
      return write(out, value.is_true() ? "True" : "False");
    case Kind::Int:
      return write(out, fmt::format("{}", value.as_integer()));
    case Kind::Float:
      return write(out, float_text(value.as_real(), "inf", "nan"));
    case Kind::String:
      return value.append_to(out);
    case Kind::List:
    case Kind::Tuple:
    case Kind::Generator:
      return print_list(out, value);
    case Kind::Dict:
      return print_dict(out, value.as_dict());
    default:
      return write(out, fmt::format("<{}>", value.describe()));
  }
}

Value to_string(const Value& value) {
  if (value.is(Kind::String)) return value;
  MarkedText text;
  print(text, value);
  return Value::string(std::move(text));
}

Value to_json(const Value& value, const JsonStyle& style) {
  MarkedText text;
  JsonWriter(text, style).write_value(value);
  return Value::string(std::move(text));
}

}  // namespace minke::jinja
