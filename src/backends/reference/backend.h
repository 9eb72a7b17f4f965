#pragma once

#include <memory>

#include "program/backend.h"

namespace minke {

// Each op in its plainest form, on one thread: slow, and the judge of every other backend. It rounds weights,
// activations and the cache as the program's layouts say, but holds and sums them in wider types.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace minke
