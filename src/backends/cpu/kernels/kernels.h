#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "backends/cpu/kernels/product.h"

namespace minke::cpu {

struct AttentionKernels;

struct Tally {
  int count = 0;
  float sum = 0;
};

// The vectorised routines of one instruction set. No result depends on the other rows of a call.
struct Kernels {
  ProductKernel floats;  // any float layout and FP8, by float32 activations
  ProductKernel int8;
  std::array<ProductKernel, 3> coded;  // for runs of 16, 32 and 64 inputs
  ProductKernel rotated_coded;         // for runs of 32
  std::optional<ProductKernel> bf16;   // by activations rounded to bfloat16, where that is faster

  const AttentionKernels* attention;

  // gate = silu(gate) * up, over a multiple of kStripRows
  void (*swiglu)(std::span<float> gate, const float* up);
  // a = a * a_factor + b * b_factor
  void (*blend)(std::span<float> a, float a_factor, const float* b, float b_factor);
  void (*rms_norm)(std::span<const float> in, const float* weight, float epsilon, float* out);

  // The largest value, or NaN unless all are finite.
  float (*peak)(std::span<const float> values);
  // out = exp((in - peak) * sharpness)
  void (*exponentiate)(std::span<const float> in, float peak, float sharpness, float* out);
  Tally (*tally_at_least)(std::span<const float> values, float least);
  // Returns how many were copied. `out` may be `values`, and has a vector's room to spare.
  size_t (*copy_at_least)(std::span<const float> values, float least, float* out);

  const ProductKernel& product_for(const Format& format) const {
    if (format.layout == Layout::Int8) return int8;
    if (format.is_integer()) return format.rotated ? rotated_coded : coded[coded::run_inputs(format.coding) / 32];
    return format.bf16_activations && bf16 ? *bf16 : floats;
  }
};

struct Isa {
  std::string_view name;
  const Kernels* kernels;  // null if this CPU cannot run them
};

// Best first.
std::span<const Isa> instruction_sets();

}  // namespace minke::cpu
