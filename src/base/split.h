#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace minke {

// The non-empty pieces of `text` between any of the `separators`.
inline std::vector<std::string_view> split_any(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start) pieces.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return pieces;
}

// Whether `word` is one of the pieces of `list`.
inline bool list_contains(std::string_view list, std::string_view word, std::string_view separators = " ") {
  const auto pieces = split_any(list, separators);
  return std::ranges::find(pieces, word) != pieces.end();
}

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

}  // namespace minke
