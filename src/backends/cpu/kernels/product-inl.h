// Compiled once for each instruction set, by kernels.cpp.
#if defined(MINKE_PRODUCT_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_PRODUCT_TOGGLE
#undef MINKE_PRODUCT_TOGGLE
#else
#define MINKE_PRODUCT_TOGGLE
#endif

#include <algorithm>

#include "backends/cpu/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

template <Layout L>
void multiply_as(const Product& product) {
  constexpr ptrdiff_t kInputBytes = kPanelRows * element_bytes(L);
  constexpr ptrdiff_t kLineBytes = kInputBytes * lane_inputs(L);
  constexpr ptrdiff_t kStreamAhead = 1024;
  // One row leaves registers for a wider tile, which reads from more places at once.
  constexpr int kStreamVectors = std::min(8, kStripRows / kLanes);
  // Weights that many rows will use are taken in blocks that stay in the first-level cache.
  constexpr int kBlockDepth = std::max(int8::kActivationGroup, 16384 / (kTileColumns * element_bytes(L)));

  const int rows = static_cast<int>(product.operands.size());
  const int inputs = product.weights.shape.padded_columns();
  const auto panel_bytes = static_cast<ptrdiff_t>(product.weights.shape.panel_bytes());
  const std::byte* const first_panel = product.weights.panel_of(product.first_column);
  const auto weights_at = [&](int column, int input) {
    return column / kPanelRows * panel_bytes + column % kPanelRows * (kLineBytes / kPanelRows) + input * kInputBytes;
  };

  const bool streamed = rows <= kTileRows<L>;
  const int depth = streamed ? inputs : kBlockDepth;
  const int width = rows == 1 ? kStreamVectors * kLanes : kTileColumns;
  std::fill_n(product.sums, rows * product.columns, 0.0F);
  for (int input = 0; input < inputs; input += depth) {
    for (int column = 0; column < product.columns; column += width) {
      Tile tile{.operands = product.operands.data(),
                .operand_offset =
                    L == Layout::Int8 ? input / int8::kActivationGroup * sizeof(Int8Group) : input * sizeof(float),
                .depth = std::min(depth, inputs - input),
                .sums = product.sums + column,
                .sums_stride = static_cast<size_t>(product.columns),
                .ahead = kStreamAhead,
                .ahead_step = kLineBytes};
      const ptrdiff_t here = weights_at(column, input);
      for (int p = 0; p * kPanelRows < width; ++p) tile.panels[p] = first_panel + here + p * panel_bytes;
      if (!streamed) {
        const bool last_column = column + width == product.columns;
        tile.ahead = (last_column ? weights_at(0, input + tile.depth) : weights_at(column + width, input)) - here;
      }
      rows == 1 ? run_tile<L, 1, kStreamVectors>(tile) : run_tiles<L>(tile, rows);
    }
  }

  if constexpr (L == Layout::Int8) {
    const float* scales = product.weights.scales() + product.first_column;
    for (float* sums = product.sums; sums < product.sums + rows * product.columns; sums += product.columns) {
      for (int i = 0; i < product.columns; i += kLanes) {
        hn::StoreU(hn::Mul(hn::LoadU(kFloats, sums + i), hn::LoadU(kFloats, scales + i)), kFloats, sums + i);
      }
    }
  }
}

inline void multiply(const Product& product) {
  with_layout(product.weights.shape.layout, [&]<Layout L> { multiply_as<L>(product); });
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
