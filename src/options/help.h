#pragma once

#include <string>

namespace minke {

// The honoured flags, for a terminal.
std::string flags_help();

// The whole of docs/flags.md.
std::string flags_markdown();

}  // namespace minke
