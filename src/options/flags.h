#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "options/settings.h"

namespace minke {

enum class Support {
  Honoured,
  WithoutEffect,  // tunes a part that is not in use: accepted, and listed at start
  Unsupported,    // ignoring it would change results: refused
};

enum class Arity { Switch, One, Several };

// What a text value must be, beyond its choices.
enum class TextKind { Plain, JsonObject, Secret };

struct Flag {
  using Member = std::variant<std::monostate, bool Settings::*, int Settings::*, std::optional<int> Settings::*,
                              std::optional<int64_t> Settings::*, double Settings::*, std::string Settings::*,
                              std::vector<std::string> Settings::*>;

  std::string_view names;  // separated by spaces; aliases follow the main name
  Member member;           // where an honoured flag's value goes
  std::string_view value;  // its placeholder in the help; empty for a switch, and ending in "..." for a list
  std::string_view help;
  // Separated by spaces. For an unsupported flag, the values at which it asks for nothing and is let through.
  std::string_view choices;
  TextKind text = TextKind::Plain;
  int64_t least = 1;
  int64_t most = std::numeric_limits<int>::max();
  std::string_view variable;  // of the environment, which sets the flag unless it is given
  bool rare = false;          // a prefix names it only if it names no common flag

  std::string_view name() const { return names.substr(0, names.find(' ')); }
  Arity arity() const { return value.empty() ? Arity::Switch : value.ends_with("...") ? Arity::Several : Arity::One; }
};

struct FlagGroup {
  std::string_view title;
  Support support;
  std::vector<Flag> flags;
};

// Every flag of `serve` and `plan`. Parsing, the help, /server_info and docs/flags.md are all made from it.
std::span<const FlagGroup> flag_table();

}  // namespace minke
