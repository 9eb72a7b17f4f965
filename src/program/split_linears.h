#pragma once

#include <functional>

#include "program/program.h"

namespace minke {

// Projections that share an input run as one op on one matrix, which has one format. This gives each projection an op
// of its own wherever `is_mixed` says that they cannot share one.
void split_linears(Program& program, const std::function<bool(const Weight&)>& is_mixed);

}  // namespace minke
