#pragma once

#include <span>

#include "backends/cpu/kernels/kernels.h"
#include "program/step.h"

namespace minke::cpu {

// How many floats of working memory sample() needs.
constexpr size_t sampler_floats(size_t vocabulary) { return 2 * vocabulary + kStripRows; }

// Fills in `output` from one row of logits, in a few vector passes and without sorting the vocabulary.
void sample(const Kernels& kernels, std::span<const float> logits, int position, float* work, Output& output);

}  // namespace minke::cpu
