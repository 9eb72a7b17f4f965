#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace minke {

// How a matrix's numbers are held. weights/packed.h has the bytes.
enum class Layout { F32, F16, BF16, Int8 };

std::string_view layout_name(Layout layout);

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
  Layout layout = Layout::F32;
  int rows = 0;
  int columns = 0;
  // Each matrix is its parts, one below the other.
  std::vector<std::vector<WeightPart>> matrices;
  // Each matrix is instead the transpose of its only part.
  bool transposed = false;
  // A backend may round what it multiplies by this BF16 weight to bfloat16 too.
  bool bf16_activations = false;
};

}  // namespace minke
