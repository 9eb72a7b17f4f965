#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/cpu/kernels/kernels.h"

namespace minke::cpu {

// What instruction_sets() is on a CPU that has the `named` ones. These kernels may be measured with, but not run.
std::vector<Isa> instruction_sets_with(std::span<const std::string> named);

}  // namespace minke::cpu
