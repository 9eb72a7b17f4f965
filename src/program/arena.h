#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "program/program.h"

namespace minke {

struct Arena {
  std::vector<size_t> offsets;  // one per buffer
  size_t size = 0;
};

// Places buffers of the given sizes, so that two share memory only if no op lies within the lifetimes of both.
Arena lay_out_arena(const Program& program, std::span<const size_t> sizes);

}  // namespace minke
