#pragma once

#include <span>
#include <string>

namespace minke {

// `minke plan`, given the arguments after the command's name. Returns the exit status.
int run_plan(std::span<const std::string> arguments);

}  // namespace minke
