#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace minke {

struct CommandFlag {
  enum class Takes { Nothing, One, Several };

  std::string_view names;  // the one to ask for it by, then its aliases
  Takes takes = Takes::One;
};

// The few flags of a command that is a client of a server. What follows `--` is for `minke serve`.
class CommandFlags {
 public:
  // What becomes of a word that is none of the command's own flags.
  enum class Others { Refuse, PassToServe };

  CommandFlags(std::string_view command, std::span<const CommandFlag> known, std::span<const std::string> words,
               Others others);

  bool wants_help() const { return help_; }
  bool has(std::string_view name) const { return !all(name).empty(); }
  std::vector<std::string> all(std::string_view name) const;

  // Of repeats the last one counts. A number out of range is an InputError.
  std::optional<std::string> text(std::string_view name) const;
  std::optional<double> number(std::string_view name, double least) const;
  std::optional<int64_t> integer(std::string_view name, int64_t least, int64_t most) const;

  // The arguments for `minke serve`, if --model asks for a server.
  std::optional<std::vector<std::string>> serve_flags() const;

 private:
  std::vector<std::pair<std::string_view, std::string>> values_;
  std::vector<std::string> serve_flags_;
  bool help_ = false;
};

}  // namespace minke
