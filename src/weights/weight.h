#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/coding.h"

namespace minke {

// How a matrix's numbers are held. weights/packed.h has the bytes. Int8 is minke's own quantisation, and Coded holds
// any other exactly.
enum class Layout { F32, F16, BF16, Int8, Coded };

std::string_view layout_name(Layout layout);

// Every layout is a series of panels of this many output rows.
inline constexpr int kPanelRows = 16;

// All that a kernel knows of how a weight is held.
struct Format {
  Layout layout = Layout::F32;
  Coding coding;  // if it is Coded
  // The codes are made at load from rows rotated as in weights/int8.h, and activations are rotated to match.
  bool rotated = layout == Layout::Int8;
  // A backend may round what it multiplies by this BF16 weight to bfloat16 too.
  bool bf16_activations = false;

  // Whether it is multiplied by 8-bit activations.
  bool is_integer() const {
    return layout == Layout::Int8 || (layout == Layout::Coded && coding.levels != Coding::Levels::E4m3);
  }
  std::string name() const;

  auto operator<=>(const Format&) const = default;
};

// What a weight is for, which decides its precision and, in a plan, its heading.
enum class WeightKind {
  Embedding,
  Head,  // also an embedding that is tied to it
  Attention,
  LatentProjection,
  Mlp,
  Expert,
  Router,
  Norm,
  Bias,
};

std::string_view kind_name(WeightKind kind);

// Norms and biases: one column, always plain float32.
constexpr bool is_vector(WeightKind kind) { return kind == WeightKind::Norm || kind == WeightKind::Bias; }

// A range of rows of one tensor in the checkpoint.
struct WeightPart {
  std::string tensor;
  std::vector<int64_t> shape;  // of the whole tensor
  int first_row = 0;
  int rows = 0;
};

// Equal matrices, `rows` outputs by `columns` inputs: one for a plain projection, else one per expert or head.
struct Weight {
  WeightKind kind = WeightKind::Mlp;
  Format format;
  int rows = 0;
  int columns = 0;
  // Each matrix is its parts, one below the other.
  std::vector<std::vector<WeightPart>> matrices;
  // Each matrix is instead the transpose of its only part.
  bool transposed = false;
};

}  // namespace minke
