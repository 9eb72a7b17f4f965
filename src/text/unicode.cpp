#include "text/unicode.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include <utf8proc.h>

namespace minke {
namespace {

bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc's own NFC orders marks with a bubble sort, so only its decomposing and composing are used.
void append_composed(std::string& result, std::string_view text, std::vector<int32_t>& codes) {
  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  codes.clear();
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    std::array<int32_t, 8> parts{};  // canonical decompositions have at most four
    const auto count = utf8proc_decompose_char(next.code, parts.data(), parts.size(), kOptions, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    text.remove_prefix(next.size);
  }
  for (auto marks = codes.begin(); marks != codes.end();) {
    const auto end = std::find_if(marks, codes.end(), [](int32_t code) { return combining_class(code) == 0; });
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = std::find_if(end, codes.end(), combining_class);
  }
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), kOptions));
  for (const int32_t code : codes) append_utf8(result, code);
}

}  // namespace

Utf8Char first_char(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1, Utf8Char::Form::Whole};
  if (lead < 0xC2 || lead > 0xF4) return {kReplacementCharacter, 1, Utf8Char::Form::Invalid};

  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7F >> size);
  for (size_t i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    if (i == text.size()) return {kReplacementCharacter, i, Utf8Char::Form::Unfinished};
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte < low || byte > high) return {kReplacementCharacter, i, Utf8Char::Form::Invalid};
    code = code << 6 | (byte & 0x3F);
  }
  return {code, size, Utf8Char::Form::Whole};
}

Utf8Char last_char(std::string_view text) {
  size_t size = 1;
  while (size < std::min<size_t>(text.size(), 4) && is_continuation(text[text.size() - size])) ++size;
  const Utf8Char last = first_char(text.substr(text.size() - size));
  return last.size == size ? last : Utf8Char{kReplacementCharacter, 1, Utf8Char::Form::Invalid};
}

void append_utf8(std::string& text, char32_t code) {
  std::array<uint8_t, 4> bytes{};
  text.append(reinterpret_cast<const char*>(bytes.data()), utf8proc_encode_char(code, bytes.data()));
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    if (next.form != Utf8Char::Form::Whole) return false;
    text.remove_prefix(next.size);
  }
  return true;
}

bool is_white_space(char32_t code) {
  if (code < 0xA0) return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

std::string to_nfc(std::string_view text) {
  // Nothing composes with an ASCII character that follows it, so only the runs between those need work.
  const auto is_ascii = [](char byte) { return static_cast<uint8_t>(byte) < 0x80; };
  std::string result;
  result.reserve(text.size());
  std::vector<int32_t> codes;
  for (auto done = text.begin(); done != text.end();) {
    auto run = std::find_if_not(done, text.end(), is_ascii);
    const auto end = std::find_if(run, text.end(), is_ascii);
    if (run != done) --run;
    result.append(done, run);
    append_composed(result, {run, end}, codes);
    done = end;
  }
  return result;
}

}  // namespace minke
