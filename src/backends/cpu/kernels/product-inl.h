// Compiled once for each instruction set, by kernels.cpp.
#if defined(MINKE_PRODUCT_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_PRODUCT_TOGGLE
#undef MINKE_PRODUCT_TOGGLE
#else
#define MINKE_PRODUCT_TOGGLE
#endif

#include <algorithm>

#include "backends/cpu/kernels/fp8-inl.h"
#include "backends/cpu/kernels/operands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

template <Layout L, bool Vnni = false>
void multiply_as(const Product& product) {
  constexpr ptrdiff_t kInputBytes = kPanelRows * element_bytes(L);
  constexpr ptrdiff_t kLineBytes = kInputBytes * lane_inputs(L);
  // Over all of a tile's panels, this keeps about as many lines in flight as a core can track.
  constexpr ptrdiff_t kStreamAhead = 2048;
  // Weights that many rows will use are taken in blocks that stay in the first-level cache.
  constexpr int kBlockDepth = std::max(int8::kActivationGroup, 16384 / (kTileColumns * element_bytes(L)));
  static_assert(kBlockDepth % int8::kActivationGroup == 0);
  constexpr size_t kGroupBytes = L == Layout::Int8 ? sizeof(Int8Group) : int8::kActivationGroup * sizeof(float);

  const int rows = static_cast<int>(product.operands.size());
  const int inputs = product.weights.shape.padded_columns();
  const auto panel_bytes = static_cast<ptrdiff_t>(product.weights.shape.panel_bytes());
  const std::byte* const first_panel = product.weights.panel_of(product.first_column);
  const auto weights_at = [&](int column, int input) {
    return column / kPanelRows * panel_bytes + column % kPanelRows * (kLineBytes / kPanelRows) + input * kInputBytes;
  };

  const bool streamed = rows <= kTileRows;
  const int depth = streamed ? inputs : kBlockDepth;
  const int width = tile_width(rows);
  std::fill_n(product.sums, rows * product.columns, 0.0F);
  for (int input = 0; input < inputs; input += depth) {
    for (int column = 0; column < product.columns; column += width) {
      Tile tile{.operands = product.operands.data(),
                .operand_offset = input / int8::kActivationGroup * kGroupBytes,
                .depth = std::min(depth, inputs - input),
                .sums = product.sums + column,
                .sums_stride = static_cast<size_t>(product.columns),
                .ahead = kStreamAhead / divide_up(width, kPanelRows),
                .ahead_step = kLineBytes};
      const ptrdiff_t here = weights_at(column, input);
      for (int p = 0; p * kPanelRows < width; ++p) tile.panels[p] = first_panel + here + p * panel_bytes;
      if (!streamed) {
        const bool last_column = column + width == product.columns;
        tile.ahead = (last_column ? weights_at(0, input + tile.depth) : weights_at(column + width, input)) - here;
      }
      if (rows == 1) run_tile<L, Vnni, 1, kOneRowVectors>(tile);
      if (rows == 2) run_tile<L, Vnni, 2, kTwoRowVectors>(tile);
      if (rows > 2) run_tiles<L, Vnni>(tile, rows);
    }
  }
  if constexpr (L == Layout::Int8) apply_weight_scales(product);
}

inline void multiply_floats(const Product& product) {
  if (product.weights.shape.format.layout == Layout::Coded) return multiply_fp8(product);
  with_layout(product.weights.shape.format.layout, [&]<Layout L> {
    if constexpr (L != Layout::Int8) multiply_as<L>(product);
  });
}

inline constexpr ProductKernel kFloatProduct{int8::kActivationGroup * sizeof(float), prepare_floats, multiply_floats};

template <bool Vnni>
inline constexpr ProductKernel kInt8Product{sizeof(Int8Group), prepare_int8, multiply_as<Layout::Int8, Vnni>};

// From coded.cpp.
template <bool Vnni>
void multiply_coded(const Product& product);

template <bool Vnni, int Run, bool Rotated = false>
inline constexpr ProductKernel kCodedProduct{int8::kActivationGroup / Run * (Run + sizeof(RunEnd)),
                                             prepare_runs<Run, Rotated>, multiply_coded<Vnni>};

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
