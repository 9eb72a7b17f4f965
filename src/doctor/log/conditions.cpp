#include "doctor/log/conditions.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace minke::doctor {
namespace {

template <class Number>
std::optional<Number> number_after(std::string_view line, std::string_view label) {
  const size_t found = line.find(label);
  Number number = 0;
  if (found == std::string_view::npos) return std::nullopt;
  if (std::from_chars(line.begin() + found + label.size(), line.end(), number).ec != std::errc()) return std::nullopt;
  return number;
}

// Of the first hh:mm:ss.
std::optional<int> second_of_day(std::string_view line) {
  constexpr std::string_view kShape = "00:00:00";
  const auto fits = [](unsigned char letter, char shape) {
    return shape == ':' ? letter == ':' : std::isdigit(letter);
  };
  const auto clock = std::ranges::search(line, kShape, fits);
  if (clock.empty()) return std::nullopt;
  const auto pair = [&](size_t at) { return (clock[at] - '0') * 10 + clock[at + 1] - '0'; };
  return pair(0) * 3600 + pair(3) * 60 + pair(6);
}

std::optional<double> seconds_in_stage(const Clues& clues) {
  constexpr int kDay = 86400;
  if (const auto stated = number_after<double>(clues.line, "elapsed=")) return stated;
  const auto start = second_of_day(clues.stage_line);
  const auto end = second_of_day(clues.line);
  if (!start || !end) return std::nullopt;
  // Ranks' lines are a little out of order, and a load may pass midnight.
  return *end - *start + (*start - *end > kDay / 2 ? kDay : 0);
}

}  // namespace

bool names_an_exception(const Clues& clues) {
  const std::string_view line = clues.line;
  for (size_t at = 1; (at = line.find("Error", at)) != std::string_view::npos; ++at) {
    const std::string_view rest = line.substr(at + 5);
    if (std::isalpha(static_cast<unsigned char>(line[at - 1])) != 0 && (rest.empty() || rest[0] == ':')) return true;
  }
  return line.contains("Exception: ");
}

bool states_an_error(const Clues& clues) {
  return clues.line.starts_with("error: ") || clues.line.contains(" error: ");
}

bool leaves_under_a_gigabyte(const Clues& clues) {
  return number_after<double>(clues.line, "avail mem=").value_or(1) < 1;
}

bool loaded_slowly(const Clues& clues) {
  constexpr double kLongSeconds = 120;
  constexpr double kSecondsPerGigabyte = 60;
  // A progress bar ends in "[15:45<00:00, 945.12s/it]", and a shard is a few gigabytes.
  if (const size_t unit = clues.line.rfind("s/it]"); unit != std::string_view::npos) {
    const std::string_view rate = clues.line.substr(std::min(clues.line.rfind(' ', unit), unit));
    return number_after<double>(rate, " ").value_or(0) > 5 * kSecondsPerGigabyte;
  }
  const double gigabytes = number_after<double>(clues.line, "mem usage=").value_or(10);
  return seconds_in_stage(clues).value_or(0) > std::max(kLongSeconds, gigabytes * kSecondsPerGigabyte);
}

std::optional<int> rank_before(std::string_view line, size_t offset) {
  constexpr size_t kReach = 400;
  line = line.substr(0, offset).substr(offset - std::min(offset, kReach));
  for (const std::string_view label : {"[rank", " TP", "Rank "}) {
    if (const auto rank = number_after<int>(line, label); rank >= 0) return rank;
  }
  return std::nullopt;
}

}  // namespace minke::doctor
