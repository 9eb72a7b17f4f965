#pragma once

#include <memory>

#include "checkpoint/quantised/scheme.h"
#include "checkpoint/tensor.h"

namespace minke {

// Presents each quantised matrix of a safetensors checkpoint as one Coded tensor, X.weight, and passes the others on.
// The tensors decide each matrix's format; the scheme adds only what their shapes cannot tell.
std::unique_ptr<TensorFiles> open_quantised(std::unique_ptr<TensorFiles> stored, const Scheme& scheme);

}  // namespace minke
