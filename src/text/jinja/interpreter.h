#pragma once

#include "text/jinja/syntax.h"

namespace minke::jinja {

// Throws an InputError, with `line` left at the fault.
MarkedText run(const Block& program, const Dict& variables, int& line);

}  // namespace minke::jinja
