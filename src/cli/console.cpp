#include "cli/console.h"

#include <cstdio>

#include "base/log.h"

namespace minke {

void announce(std::string_view line) { std::fputs((log::escape_controls(line) + '\n').c_str(), stderr); }

void print_problems(std::span<const Problem> problems) {
  for (const Problem& problem : problems) {
    announce("error: " + problem.message);
    if (!problem.fix.empty()) announce("  fix: " + problem.fix);
  }
}

void set_log_level(std::string_view name) {
  using enum log::Level;
  log::set_level(name == "debug" ? Debug : name == "info" ? Info : name == "warning" ? Warning : Error);
}

}  // namespace minke
