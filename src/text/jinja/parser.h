#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace minke::jinja {

// Throws an InputError, with `line` left at the fault.
Block parse(std::string_view source, int& line);

}  // namespace minke::jinja
