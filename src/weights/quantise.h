#pragma once

#include <span>

#include "checkpoint/coding.h"

namespace minke {

// Fills in one row of `out`, which is already shaped, with codes and scales that come close to `numbers`.
// A number that is not finite spoils its group's scale.
void quantise(std::span<const float> numbers, CodedRows& out, int row);

}  // namespace minke
