#pragma once

#include <optional>
#include <string_view>

// What phrases alone cannot tell about a line.
namespace minke::doctor {

struct Clues {
  std::string_view line;
  std::string_view stage_line;  // with which the current stage began
};

// Such as "KeyError: 3", and not "ERROR:" or "with error:".
bool names_an_exception(const Clues& clues);
// "error: " in lower case, as minke writes it.
bool states_an_error(const Clues& clues);
bool leaves_under_a_gigabyte(const Clues& clues);
bool loaded_slowly(const Clues& clues);

// From "[rank1]", "TP1]" or "Rank 1" shortly before `offset`. One that comes later belongs to something else.
std::optional<int> rank_before(std::string_view line, size_t offset);

}  // namespace minke::doctor
