#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "backends/cpu/kernels/product.h"
#include "program/step.h"

namespace minke::cpu {

// Softmax restarts at each multiple of this position. Fixing where sums are cut makes them the same in any batch, and
// lets several threads share a long sequence.
inline constexpr int kSegmentTokens = 256;

// One head's part of a page. Ordinary keys form a panel whose rows are the page's positions, and are followed by
// values as [position][value_stride]. A latent page is [position][key_stride], each key starting with its value.
struct PageShape {
  Layout layout = Layout::F32;
  bool latent = false;
  int key_stride = 0;
  int value_width = 0;  // a multiple of kStripRows, as is a latent key_stride

  int value_stride() const { return latent ? key_stride : value_width; }
  size_t key_bytes() const { return size_t{kPageTokens} * key_stride * element_bytes(layout); }
  size_t values_offset() const { return latent ? 0 : key_bytes(); }
  size_t bytes() const { return values_offset() + size_t{kPageTokens} * value_stride() * element_bytes(layout); }
};

// Of a softmax that is not yet divided: the largest score, and the sum of exp(score - peak).
struct SoftmaxState {
  float peak = 0;
  float total = 0;
};

// Some queries against one segment of one head's keys. Results for a query that sees no key mean nothing.
struct Segment {
  PageShape shape;
  std::span<const std::byte* const> pages;    // as far as the last query sees
  std::span<const std::byte* const> queries;  // key_stride floats each, already scaled
  const int* visible = nullptr;               // per query, how many of the segment's keys it sees; never falling
  float* scores = nullptr;                    // scratch, [query][kSegmentTokens]
  std::byte* panels = nullptr;                // scratch for latent keys, as many bytes as kStripRows of them
  SoftmaxState* states = nullptr;
  float* mixed = nullptr;  // [query][value_width]
};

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

  void (*attend)(const Segment& segment);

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
