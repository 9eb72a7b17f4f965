#pragma once

#include <memory>

#include "checkpoint/gguf/checkpoint.h"
#include "checkpoint/tensor.h"

namespace minke::gguf {

// The tensors as they were before conversion, in name, shape and order of rows. Refuses a type that minke cannot read.
std::unique_ptr<TensorFiles> open_tensors(std::shared_ptr<const Checkpoint> checkpoint);

}  // namespace minke::gguf
