#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/command_flags.h"

namespace minke {

struct CompletedCommand {
  std::string_view name;
  std::string_view summary;
  std::span<const CommandFlag> own_flags;
  bool takes_flag_table = false;
};

// For bash, zsh or fish; any other shell is an InputError.
std::string completion_script(std::string_view shell, std::span<const CompletedCommand> commands);

}  // namespace minke
