#pragma once

#include <functional>
#include <optional>

#include "checkpoint/tensor.h"
#include "program/program.h"

namespace minke {

enum class Quantization { AsStored, W8A8, W4A8 };

struct Precision {
  DType assumed = DType::BF16;  // what tensors are taken to be where there are no files to say
  std::function<std::optional<Coding>(const WeightPart&)> assumed_coding;  // likewise, of those that are quantised
  // --dtype: float32 tensors are narrowed to it, and float32 widens quantised ones.
  std::optional<DType> dtype;
  Quantization quantization = Quantization::AsStored;
  std::optional<CacheType> cache;  // --kv-cache-dtype
};

// Sets each weight's format, and the cache's type: float32 if the model or `dtype` is, else int16 beside quantised
// weights, else bfloat16. `files` may be null.
void choose_layouts(Program& program, const Precision& precision, const TensorFiles* files);

// Throws an InputError naming a tensor that is missing, misshapen or of an unknown type, or one that the program would
// leave unused although it might matter. `config` names the file that describes the model.
void check_tensors(const Program& program, const TensorFiles& files, std::string_view config = "config.json");

}  // namespace minke
