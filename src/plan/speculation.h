#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "checkpoint/tensor.h"
#include "models/registry.h"
#include "options/settings.h"
#include "program/speculation.h"

namespace minke {

// What sets the tensors of a draft's own checkpoint apart from the model's.
inline constexpr std::string_view kDraftPrefix = "draft.";

std::optional<Drafter> drafter_of(const Settings& settings);
std::string_view drafter_name(Drafter drafter);

// Whether the flags name a checkpoint for the draft that is to be read.
bool wants_draft_checkpoint(const Settings& settings);

// Whether the flags have a use for the weights of the draft checkpoint with this config.
bool wants_draft_weights(const Settings& settings, const Config& draft_config);

struct SpeculationInput {
  const Settings& settings;
  const Config& config;
  const Config* draft_config = nullptr;  // if wants_draft_checkpoint()
  const TensorFiles* tensors = nullptr;  // the draft's among them
};

// Gives the model the draft pass that the flags ask for, and says how to use it. Returns nothing if they ask for no
// speculation, or for an MTP layer that is not there. Throws an InputError for a draft model that cannot be used.
std::optional<Speculation> plan_speculation(const SpeculationInput& input, Model& model,
                                            std::vector<std::string>& notes);

}  // namespace minke
