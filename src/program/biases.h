#pragma once

#include "checkpoint/tensor.h"
#include "program/program.h"

namespace minke {

// Gives norms, projections and dense MLPs the biases that the files hold for them. Smoothing outliers before
// quantising adds such biases to any architecture, and config.json does not tell of them.
void attach_biases(Program& program, const TensorFiles& files);

}  // namespace minke
