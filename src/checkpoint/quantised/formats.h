#pragma once

#include <map>
#include <memory>
#include <optional>

#include "checkpoint/quantised/module.h"

// Each format turns a module's stored tensors into one matrix, or throws an InputError that names the one at fault.
namespace minke::quantised {

// FP8 and int8: a byte per number, with a scale per tensor, row, group or block.
class ByteFormats {
 public:
  ByteFormats(const TensorFiles& files, const Scheme& scheme);
  ViewedTensor matrix(const Module& module) const;

 private:
  const Scheme& scheme_;
  bool offsets_matter_;
};

// compressed-tensors' pack-quantized.
class PackedFormat {
 public:
  explicit PackedFormat(const Scheme& scheme) : scheme_(scheme) {}
  ViewedTensor matrix(const Module& module);

 private:
  int columns(const Module& module);

  const Scheme& scheme_;
  std::map<std::pair<std::string_view, std::vector<int64_t>>, int> known_columns_;
};

// AWQ's GEMM packing.
class AwqFormat {
 public:
  explicit AwqFormat(const Scheme& scheme);
  ViewedTensor matrix(const Module& module) const;

 private:
  class Cache;

  const Scheme& scheme_;
  std::shared_ptr<Cache> cache_;
};

// msModelSlim's static W8A8 may store a row's scale only as its product with the input's. Null for other formats.
ScaleReader modelslim_static_scales(const Module& module);

// The bias that its static W8A8 folded into quant_bias, unless that is zero or is also stored by itself.
std::optional<ViewedTensor> folded_bias(const Module& module);

// Projections that run as one need a bias each or none, so this adds zeros for those that lack one.
void complete_fused_biases(std::vector<ViewedTensor>& tensors);

// Older msModelSlim exports store each norm that has a bias twice.
bool is_norm_copy(std::string_view name, const TensorFiles& files);

}  // namespace minke::quantised
