#pragma once

#include <vector>

#include "options/flags.h"

namespace minke {

// Adds the flags of SGLang that few command lines hold, and that have this kind of support.
std::vector<Flag> with_rare_flags(std::vector<Flag> flags, Support support);

}  // namespace minke
