#pragma once

#include <span>
#include <string>

#include "cli/command_flags.h"

namespace minke {

std::span<const CommandFlag> bench_flags();

// `minke bench`, given the arguments after the command's name. Returns the exit status; bad flags are an InputError.
int run_bench(std::span<const std::string> arguments);

}  // namespace minke
