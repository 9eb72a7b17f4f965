#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace minke::log {

enum class Level { Debug, Info, Warning, Error };

void set_level(Level level);

// So that quoted input cannot forge a line or drive a terminal.
std::string escape_controls(std::string_view message);

// Writes one line to stderr, with control characters escaped.
void write(Level level, std::string_view message);

template <class... Args>
void debug(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::Debug, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::Info, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::Warning, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void error(fmt::format_string<Args...> message, Args&&... args) {
  write(Level::Error, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace minke::log
