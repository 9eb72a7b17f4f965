#pragma once

#include "backends/cpu/machine.h"
#include "program/backend.h"

namespace minke::cpu {

// Reads and packs every weight, on all threads and a small piece at a time. `progress` may throw to cancel.
void load_weights(const Machine& machine, const WeightSource& source, const LoadProgress& progress);

}  // namespace minke::cpu
