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

// The model, with a draft pass through its MTP layer, whose tensors are those of `layer`, such as "model.layers.61".
Model build_model_with_mtp(const Config& config, const std::string& layer);

// The model, with another as its draft pass. The names of the draft's tensors start with `prefix`.
Model build_model_with_draft(const Config& config, const Config& draft, std::string_view prefix);

}  // namespace minke
