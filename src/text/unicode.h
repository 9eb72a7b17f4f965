#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace minke {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Utf8Char {
  enum class Form { Whole, Unfinished, Invalid };

  char32_t code;  // U+FFFD unless whole
  size_t size;    // if not whole, the longest run of bytes that could begin a character, and at least one
  Form form;
};

// `text` is not empty.
Utf8Char first_char(std::string_view text);
Utf8Char last_char(std::string_view text);

void append_utf8(std::string& text, char32_t code);
bool is_utf8(std::string_view text);

// Unicode's White_Space property.
bool is_white_space(char32_t code);

// Canonical composition of valid UTF-8, in O(n log n) however many marks are stacked on a letter.
std::string to_nfc(std::string_view text);

}  // namespace minke
