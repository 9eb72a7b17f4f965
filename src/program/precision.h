#pragma once

#include <optional>

#include "checkpoint/tensor.h"
#include "program/program.h"

namespace minke {

struct Precision {
  DType assumed = DType::BF16;  // what tensors are taken to be where there are no files to say
  std::optional<DType> dtype;   // --dtype: float32 tensors are narrowed to it
  bool int8 = false;            // --quantization w8a8_int8
  bool bf16_cache = false;      // --kv-cache-dtype bf16
};

// Sets each weight's layout, and the cache's: float32 if the model or `dtype` is, else bfloat16. `files` may be null.
void choose_layouts(Program& program, const Precision& precision, const TensorFiles* files);

// Throws an InputError naming a tensor that is missing, misshapen or of an unknown type, or one that the program would
// leave unused although it might matter.
void check_tensors(const Program& program, const TensorFiles& files);

}  // namespace minke
