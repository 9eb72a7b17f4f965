#pragma once

#include <string>

#include "checkpoint/config.h"
#include "program/program.h"

namespace minke {

struct Model {
  std::string architecture;  // such as "DeepseekV3ForCausalLM"
  int context = 0;           // the positions that it was made for
  Program program;           // in float32, until choose_layouts()
};

// Throws an InputError for an architecture or a setting that minke would not compute correctly.
Model build_model(const Config& config);

}  // namespace minke
