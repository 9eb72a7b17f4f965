#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

// Python's string operations. They count in characters, and marks follow the text that they are on.
namespace minke::jinja {

enum class Side { Left, Right, Both };
enum class Case { Upper, Lower, Capitalized, PythonTitle, JinjaTitle };

std::string_view strip_spaces(std::string_view text, Side side);
// Strips white space if `characters` is none or undefined.
Value strip(const Value& text, Side side, const Value& characters = {});

// The byte at which the first or the last `part` begins, or npos.
size_t find_part(std::string_view text, std::string_view part, Side from = Side::Left);

// At runs of white space if `separator` is none or undefined. A negative `most` sets no limit on the cuts.
List split(const Value& text, const Value& separator, Integer most = -1, Side from = Side::Left);
List split_lines(const Value& text, bool keep_ends);
Value join(const List& items, const Value& separator);
Value replace(const Value& text, const Value& old_part, const Value& new_part, Integer most);
Value change_case(const Value& text, Case to);

// The byte at which each character begins, and then the size.
std::vector<uint32_t> character_offsets(std::string_view text);

// Appends the text, with each character replaced by what `replacement` gives for it unless that is empty.
void translate(MarkedText& out, const Value& text, const std::function<std::string(char32_t)>& replacement);

// `text % values` with %s, %d and %%, and `text.format(...)` with {}, {0} and {name}.
Value format_percent(const Value& text, const List& values);
Value format_braces(const Value& text, const Arguments& arguments);

}  // namespace minke::jinja
