#pragma once

#include <span>
#include <string>

namespace minke {

// `minke serve`, given the arguments after the command's name. Returns the exit status.
int run_serve(std::span<const std::string> arguments);

}  // namespace minke
