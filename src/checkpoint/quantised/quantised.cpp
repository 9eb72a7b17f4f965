#include "checkpoint/quantised/quantised.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "checkpoint/quantised/formats.h"

namespace minke {
namespace {

// Tensors that give away a format which minke does not read.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kOtherFormats{
    {{".g_idx", "GPTQ"},
     {".weight_g_idx", "groups in activation order"},
     {".weight_global_scale", "NVFP4"},
     {".weight_scale_2", "NVFP4"},
     {".weight.absmax", "bitsandbytes"}}};

void refuse_other_formats(const TensorInfo& tensor) {
  for (const auto& [ending, format] : kOtherFormats) {
    if (!tensor.name.ends_with(ending)) continue;
    throw InputError("Tensor {:.200} shows that the weights are quantised with {}, which minke does not read.",
                     tensor.name, format)
        .with_fix(kReadableFormats);
  }
  if (tensor.name.contains(".numa.")) {
    throw InputError("Tensor {:.200} is of a folder of experts that KTransformers converted.", tensor.name)
        .with_fix("give that folder as --kt-weight-path, and the original checkpoint as --model.");
  }
}

}  // namespace

std::unique_ptr<TensorFiles> open_quantised(std::unique_ptr<TensorFiles> stored, const Scheme& scheme) {
  using namespace quantised;
  std::ranges::for_each(stored->tensors(), refuse_other_formats);

  Claims claims(*stored);
  ByteFormats byte_formats(*stored, scheme);
  PackedFormat packed_format(scheme);
  AwqFormat awq_format(scheme);
  std::vector<ViewedTensor> tensors;
  for (const TensorInfo& tensor : stored->tensors()) {
    const bool bytes = tensor.dtype_name == "F8_E4M3" || tensor.dtype_name == "I8";
    if (bytes && tensor.name.ends_with(".weight")) {
      Module module(claims, tensor);
      tensors.push_back(byte_formats.matrix(module));
      if (auto bias = folded_bias(module)) tensors.push_back(std::move(*bias));
    } else if (tensor.name.ends_with(".weight_packed")) {
      tensors.push_back(packed_format.matrix(Module(claims, tensor)));
    } else if (tensor.name.ends_with(".qweight")) {
      tensors.push_back(awq_format.matrix(Module(claims, tensor)));
    }
  }
  if (tensors.empty() && scheme.method.empty()) return stored;

  for (const TensorInfo& tensor : stored->tensors()) {
    if (claims.has(tensor) || is_activation_scale(tensor.name) || is_norm_copy(tensor.name, *stored)) continue;
    tensors.push_back(passed_on(*stored, tensor));
  }
  if (scheme.adds_biases()) complete_fused_biases(tensors);
  return make_view(std::move(tensors), {std::shared_ptr(std::move(stored))});
}

}  // namespace minke
