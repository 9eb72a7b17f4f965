#include "text/jinja/strings.h"

#include <algorithm>
#include <charconv>

#include <utf8proc.h>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/printing.h"
#include "text/unicode.h"

namespace minke::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool is_python_space(char32_t code) { return is_white_space(code) || (code >= 0x1C && code <= 0x1F); }

bool is_given(const Value& value) { return value.is_defined() && !value.is(Value::Kind::None); }

template <class Predicate>
std::string_view strip_while(std::string_view text, Side side, Predicate strips) {
  const size_t size = text.size();
  while (side != Side::Right && !text.empty() && strips(first_char(text).code)) {
    text.remove_prefix(first_char(text).size);
  }
  while (side != Side::Left && !text.empty() && strips(last_char(text).code)) text.remove_suffix(last_char(text).size);
  Budget::spend_bytes(size - text.size());
  return text;
}

// `part` is a view into `text`.
Value part_of(const Value& text, std::string_view part) {
  const size_t begin = part.data() - text.as_string().data();
  return text.substring(begin, begin + part.size());
}

List split_at_spaces(const Value& text, Integer most, Side from) {
  List parts;
  for (auto rest = strip_spaces(text.as_string(), from); !rest.empty(); --most) {
    const std::string_view others =
        most == 0 ? "" : strip_while(rest, from, [](char32_t code) { return !is_python_space(code); });
    parts.push_back(part_of(text, rest.substr(from == Side::Left ? 0 : others.size(), rest.size() - others.size())));
    rest = strip_spaces(others, from);
  }
  return parts;
}

List split_at_separator(const Value& text, std::string_view separator, Integer most, Side from) {
  if (separator.empty()) throw InputError("a string is split at an empty separator");
  List parts;
  std::string_view rest = text.as_string();
  for (; most != 0; --most) {
    const size_t cut = find_part(rest, separator, from);
    if (cut == kNowhere) break;
    const std::string_view before = rest.substr(0, cut);
    const std::string_view after = rest.substr(cut + separator.size());
    parts.push_back(part_of(text, from == Side::Left ? before : after));
    rest = from == Side::Left ? after : before;
  }
  parts.push_back(part_of(text, rest));
  return parts;
}

bool starts_word(Case style, char32_t previous) {
  if (style == Case::JinjaTitle) return is_python_space(previous) || std::u32string_view(U"-({[<").contains(previous);
  return style == Case::PythonTitle && utf8proc_islower(previous) == 0 && utf8proc_isupper(previous) == 0;
}

}  // namespace

std::string_view strip_spaces(std::string_view text, Side side) { return strip_while(text, side, is_python_space); }

Value strip(const Value& text, Side side, const Value& characters) {
  if (!is_given(characters)) return part_of(text, strip_spaces(text.as_string(), side));
  return part_of(text, strip_while(text.as_string(), side, [&](char32_t code) {
                   std::string character;
                   append_utf8(character, code);
                   return find_part(characters.as_string(), character) != kNowhere;
                 }));
}

size_t find_part(std::string_view text, std::string_view part, Side from) {
  if (part.size() > text.size()) return kNowhere;
  const size_t last = text.size() - part.size();
  // Each comparison is paid for, since a long part that nearly matches everywhere takes quadratic time.
  for (size_t tried = 0; tried <= last; ++tried) {
    const size_t place = from == Side::Left ? tried : last - tried;
    if (tried % 64 == 63) Budget::spend_bytes(64);
    if (!part.empty() && text[place] != part.front()) continue;
    Budget::spend_bytes(part.size());
    if (text.substr(place).starts_with(part)) return place;
  }
  return kNowhere;
}

List split(const Value& text, const Value& separator, Integer most, Side from) {
  List parts = is_given(separator) ? split_at_separator(text, separator.as_string(), most, from)
                                   : split_at_spaces(text, most, from);
  if (from == Side::Right) std::ranges::reverse(parts);
  return parts;
}

List split_lines(const Value& text, bool keep_ends) {
  constexpr std::u32string_view kLineEnds = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  List lines;
  for (std::string_view rest = text.as_string(); !rest.empty();) {
    const auto ending = strip_while(rest, Side::Left, [&](char32_t code) { return !kLineEnds.contains(code); });
    const size_t size = rest.size() - ending.size();
    const size_t end_size = ending.empty() ? 0 : ending.starts_with("\r\n") ? 2 : first_char(ending).size;
    lines.push_back(part_of(text, rest.substr(0, keep_ends ? size + end_size : size)));
    rest.remove_prefix(size + end_size);
  }
  return lines;
}

Value join(const List& items, const Value& separator) {
  MarkedText text;
  for (const Value& item : items) {
    Budget::spend(1);
    if (&item != items.data()) print(text, separator);
    print(text, item);
  }
  return Value::string(std::move(text));
}

Value replace(const Value& text, const Value& old_part, const Value& new_part, Integer most) {
  const std::string_view bytes = text.as_string();
  const std::string_view old_bytes = old_part.as_string();
  MarkedText result;
  size_t done = 0;
  for (size_t from = 0; most != 0 && from <= bytes.size(); --most) {
    const size_t skipped = find_part(bytes.substr(from), old_bytes);
    if (skipped == kNowhere) break;
    text.append_to(result, done, from + skipped);
    new_part.append_to(result);
    from = done = from + skipped + old_bytes.size();
    if (old_bytes.empty()) from += from < bytes.size() ? first_char(bytes.substr(from)).size : 1;
  }
  text.append_to(result, done);
  return Value::string(std::move(result));
}

Value change_case(const Value& text, Case to) {
  MarkedText result;
  std::optional<char32_t> previous;
  translate(result, text, [&](char32_t code) {
    const bool upper = to == Case::Upper || (to != Case::Lower && (!previous || starts_word(to, *previous)));
    previous = code;
    if (upper && code == U'ß') return std::string(to == Case::Upper || to == Case::JinjaTitle ? "SS" : "Ss");
    std::string changed;
    append_utf8(changed, upper ? utf8proc_toupper(code) : utf8proc_tolower(code));
    return changed;
  });
  return Value::string(std::move(result));
}

std::vector<uint32_t> character_offsets(std::string_view text) {
  Budget::spend_bytes(text.size() * sizeof(uint32_t));
  std::vector<uint32_t> offsets = {0};
  while (offsets.back() < text.size()) offsets.push_back(offsets.back() + first_char(text.substr(offsets.back())).size);
  return offsets;
}

void translate(MarkedText& out, const Value& text, const std::function<std::string(char32_t)>& replacement) {
  const std::string_view bytes = text.as_string();
  size_t done = 0;
  for (size_t begin = 0, end = 0; begin < bytes.size(); begin = end) {
    const Utf8Char next = first_char(bytes.substr(begin));
    end += next.size;
    const std::string replaced = replacement(next.code);
    if (replaced.empty()) continue;
    text.append_to(out, done, begin);
    out.append(replaced, text.any_marked(begin, end));
    done = end;
  }
  text.append_to(out, done);
}

Value format_percent(const Value& text, const List& values) {
  const std::string_view bytes = text.as_string();
  MarkedText result;
  size_t done = 0;
  size_t used = 0;
  for (size_t field = 0; (field = bytes.find('%', done)) != kNowhere; done = field + 2) {
    text.append_to(result, done, field);
    const std::string_view conversion = bytes.substr(field, 2);
    if (conversion == "%%") {
      write(result, "%");
      continue;
    }
    if (conversion != "%s" && conversion != "%d") throw InputError("only %s and %d are supported in a format");
    if (used == values.size()) throw InputError("a format has more fields than values");
    const Value& value = values[used++];
    print(result, conversion == "%d" ? Value::integer(value.as_integer()) : value);
  }
  if (used != values.size()) throw InputError("a format has more values than fields");
  text.append_to(result, done);
  return Value::string(std::move(result));
}

Value format_braces(const Value& text, const Arguments& arguments) {
  const std::string_view bytes = text.as_string();
  MarkedText result;
  size_t done = 0;
  size_t used = 0;
  for (size_t open = 0; (open = bytes.find_first_of("{}", done)) != kNowhere;) {
    if (open + 1 < bytes.size() && bytes[open + 1] == bytes[open]) {
      text.append_to(result, done, open + 1);
      done = open + 2;
      continue;
    }
    const size_t close = bytes.find('}', open);
    if (close == kNowhere || close == open) throw InputError("a format has an unmatched brace");
    const std::string_view field = bytes.substr(open + 1, close - open - 1);
    size_t position = field.empty() ? used++ : kNowhere;
    const char* digits_end = std::from_chars(field.begin(), field.end(), position).ptr;
    const Value value = arguments.get(digits_end == field.end() ? position : kNowhere, field);
    if (!value.is_defined()) throw InputError("the format field {{{:.80}}} has no value or is not supported", field);
    text.append_to(result, done, open);
    print(result, value);
    done = close + 1;
  }
  text.append_to(result, done);
  return Value::string(std::move(result));
}

}  // namespace minke::jinja
