#pragma once

#include <string>
#include <vector>

#include "checkpoint/ktransformers/expert_folder.h"
#include "checkpoint/quantised/scheme.h"
#include "options/settings.h"

namespace minke {

// A note for each of --quantization and --kt-method that names another format than the files have. `experts` may be
// null.
std::vector<std::string> note_format_flags(const Settings& settings, const Scheme& scheme, const ExpertFolder* experts);

}  // namespace minke
