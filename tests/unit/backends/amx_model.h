#pragma once

#include "backends/cpu/kernels/kernels.h"

namespace minke::testing {

// The portable kernels, with the AMX products running on a scalar model of the tile instructions at every row count.
const cpu::Kernels& amx_model_kernels();

}  // namespace minke::testing
