#include "cli/console.h"

#include "base/log.h"

namespace minke {

void print_problems(std::span<const Problem> problems) {
  for (const Problem& problem : problems) {
    fmt::print(stderr, "error: {}\n", log::escape_controls(problem.message));
    if (!problem.fix.empty()) fmt::print(stderr, "  fix: {}\n", log::escape_controls(problem.fix));
  }
}

void set_log_level(std::string_view name) {
  using enum log::Level;
  log::set_level(name == "debug" ? Debug : name == "info" ? Info : name == "warning" ? Warning : Error);
}

}  // namespace minke
