#include "program/precision.h"

#include <algorithm>
#include <unordered_set>

#include <fmt/ranges.h>

#include "base/error.h"

namespace minke {
namespace {

// The rest are small, and either steer the routing or meet the cache's outliers, so rounding them costs much and saves
// little. An embedding is only looked up.
bool worth_quantising(WeightKind kind) {
  using enum WeightKind;
  return kind == Attention || kind == Mlp || kind == Expert || kind == Head;
}

// The narrowest type that holds every part exactly.
DType stored_type(const Weight& weight, DType assumed, const TensorFiles* files) {
  std::optional<DType> common;
  for (const auto& parts : weight.matrices) {
    for (const WeightPart& part : parts) {
      const TensorInfo* tensor = files != nullptr ? files->find(part.tensor) : nullptr;
      DType dtype = tensor != nullptr ? tensor->dtype : assumed;
      if (dtype == DType::Coded) dtype = DType::F32;
      common = common.value_or(dtype) == dtype ? dtype : DType::F32;
    }
  }
  return *common;
}

Layout float_layout(DType dtype) {
  if (dtype == DType::F32) return Layout::F32;
  return dtype == DType::F16 ? Layout::F16 : Layout::BF16;
}

void check_part(const WeightPart& part, const TensorFiles& files) {
  const TensorInfo* tensor = files.find(part.tensor);
  if (tensor == nullptr) {
    throw InputError("The checkpoint has no tensor {}, which config.json calls for.", part.tensor)
        .with_fix("check that config.json and the weights are of the same model.");
  }
  if (tensor->dtype == DType::Other) {
    throw InputError("Tensor {} is stored as {}, and minke reads BF16, F16 and F32.", part.tensor, tensor->dtype_name)
        .with_fix("use the unquantised checkpoint, with --quantization w8a8_int8 to halve its memory.");
  }
  if (tensor->shape != part.shape) {
    throw InputError("Tensor {} has shape {}, but config.json calls for {}.", part.tensor, tensor->shape, part.shape)
        .with_fix("check that config.json and the weights are of the same model.");
  }
}

}  // namespace

void choose_layouts(Program& program, const Precision& precision, const TensorFiles* files) {
  bool float32_model = false;
  for (Weight& weight : program.weights) {
    if (is_vector(weight.kind)) continue;
    DType dtype = stored_type(weight, precision.assumed, files);
    if (dtype == DType::F32) dtype = precision.dtype.value_or(dtype);
    if (weight.kind == WeightKind::Attention) float32_model = dtype == DType::F32;
    weight.layout = precision.int8 && worth_quantising(weight.kind) ? Layout::Int8 : float_layout(dtype);
    // A router's rounding could change which experts are chosen.
    weight.bf16_activations =
        weight.layout == Layout::BF16 && weight.kind != WeightKind::Router && precision.dtype != DType::F32;
  }
  const bool float32_cache = (float32_model || precision.dtype == DType::F32) && !precision.bf16_cache;
  program.cache_layout = float32_cache ? Layout::F32 : Layout::BF16;
}

void check_tensors(const Program& program, const TensorFiles& files) {
  std::unordered_set<std::string_view> used;
  for (const Weight& weight : program.weights) {
    for (const auto& parts : weight.matrices) {
      for (const WeightPart& part : parts) {
        check_part(part, files);
        used.insert(part.tensor);
      }
    }
  }
  for (const TensorInfo& tensor : files.tensors()) {
    const auto names_it = [&](const std::string& spare) { return tensor.name.contains(spare); };
    if (used.contains(tensor.name) || std::ranges::any_of(program.spare_tensors, names_it)) continue;
    throw InputError("The checkpoint has a tensor {} that the model in config.json has no use for.", tensor.name)
        .with_fix("check that config.json and the weights are of the same model.");
  }
}

}  // namespace minke
