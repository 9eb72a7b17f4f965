#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace minke::jinja {

struct Token {
  enum class Kind { Text, PrintBegin, PrintEnd, TagBegin, TagEnd, Name, String, Integer, Float, Symbol, End };

  Kind kind;
  std::string text;  // a string's escapes are resolved
  int line;
};

// Controls white space as Jinja does with trim_blocks and lstrip_blocks, and drops comments. The last token is End.
// Throws an InputError, with `line` left at the fault.
std::vector<Token> lex(std::string_view source, int& line);

}  // namespace minke::jinja
