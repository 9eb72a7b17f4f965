#pragma once

#include "program/backend.h"

namespace minke {

// Runs a tiny model that has every op of a served one, in each layout that `program` uses, and returns whether the
// backend agrees with the reference. It takes milliseconds, and the same CPU always gives the same answer.
bool passes_self_test(const Backend& backend, const Program& program);

}  // namespace minke
