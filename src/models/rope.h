#pragma once

#include "checkpoint/config.h"
#include "program/builder.h"

namespace minke::models {

// For heads that rotate `width` elements. Reads `rope_parameters`, or `rope_scaling` beside `rope_theta`.
Rope read_rope(const Config& config, int width);

// What DeepSeek's variant of YaRN multiplies the softmax scale by.
double yarn_softmax_factor(const Config& config);

int context_length(const Config& config);

}  // namespace minke::models
