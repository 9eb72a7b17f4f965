#pragma once

#include <span>
#include <string_view>

#include "plan/problem.h"

namespace minke {

inline constexpr int kExitFine = 0;
inline constexpr int kExitFailed = 1;   // while running
inline constexpr int kExitRefused = 2;  // before starting

// Writes a line to stderr at any log level. A log that cannot be written is no reason to stop.
void announce(std::string_view line);

// Writes an `error:` line to stderr for each, and a `fix:` line where there is one.
void print_problems(std::span<const Problem> problems);

// Takes a value of --log-level.
void set_log_level(std::string_view name);

}  // namespace minke
