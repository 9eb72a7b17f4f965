// Compiled once for each instruction set, by kernels.cpp.
#if defined(MINKE_FP8_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_FP8_TOGGLE
#undef MINKE_FP8_TOGGLE
#else
#define MINKE_FP8_TOGGLE
#endif

#include <algorithm>

#include "backends/cpu/kernels/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

// Moved into place, FP8 codes are float16 numbers of 1/256 their value. That makes an F16 panel, which the float tiles
// multiply, and no subnormal float32 arises to stall the CPU.
HWY_INLINE void widen_fp8(const std::byte* codes, int inputs, ptrdiff_t ahead, std::byte* panel) {
  const hn::CappedTag<int16_t, kPanelRows> words;
  const auto* from = reinterpret_cast<const int16_t*>(codes);
  auto* to = reinterpret_cast<int16_t*>(panel);
  for (int input = 0; input < inputs; input += 4, from += 2 * kPanelRows, to += 4 * kPanelRows) {
    __builtin_prefetch(reinterpret_cast<const std::byte*>(from) + ahead);
    unrolled<2 * kPanelRows / hn::MaxLanes(words)>([&](int v) HWY_ATTR {
      const int index = v * static_cast<int>(hn::Lanes(words));
      const auto pairs = hn::LoadU(words, from + index);
      const auto store = [&](auto upper_bytes, int row) HWY_ATTR {
        const auto halves = hn::And(hn::ShiftRight<1>(upper_bytes), hn::Set(words, ~0x407f));
        hn::Store(halves, words, to + (index / kPanelRows * 2 + row) * kPanelRows + index % kPanelRows);
      };
      store(hn::ShiftLeft<8>(pairs), 0);
      store(pairs, 1);
    });
  }
}

// Sums each group apart, and then scales it.
inline void multiply_fp8(const Product& product) {
  constexpr int kMostDepth = 128;
  const Coding& coding = product.weights.shape.format.coding;
  const coded::Block shape(coding);
  const int rows = static_cast<int>(product.operands.size());
  const int width = std::max(kPanelRows, tile_width(rows));
  // With few rows, fetching and multiplying must take turns often to overlap.
  const int most_depth = rows <= 2 ? 32 : kMostDepth;
  BlockScales scales;
  alignas(64) std::byte widened[kStripRows / kPanelRows][kMostDepth * kPanelRows * sizeof(uint16_t) + 64];
  alignas(64) float group_sums[Product::kMostRows * std::max(kPanelRows, kTileColumns)];

  for_blocks(product, width, [&](const BlockRow& block, int block_input, int column, ptrdiff_t ahead) HWY_ATTR {
    scales.read(coding, block, width / kLanes, coding.group);
    for (int first = 0, group = 0; first < block.inputs; first += coding.group, ++group) {
      std::fill_n(group_sums, rows * width, 0.0F);
      for (int input = first, end = std::min(block.inputs, first + coding.group); input < end; input += most_depth) {
        Tile tile{.operands = product.operands.data(),
                  .operand_offset = (block_input + input) * sizeof(float),
                  .depth = std::min(most_depth, end - input),
                  .sums = group_sums,
                  .sums_stride = static_cast<size_t>(width)};
        for (int p = 0; p * kPanelRows < width; ++p) {
          const std::byte* panel = block.first + p * block.panel_stride;
          if (input == 0) prefetch<1>([&](int) { return panel + ahead; }, shape.codes);
          widen_fp8(panel + shape.codes + input * kPanelRows, tile.depth, ahead, widened[p]);
          tile.panels[p] = widened[p];
        }
        for (int done = 0; done < width; done += tile_width(rows), tile.sums += tile_width(rows)) {
          run_any_tiles<Layout::F16>(tile, rows);
          tile.panels[0] += tile_width(rows) * sizeof(uint16_t);
        }
      }
      for (int row = 0; row < rows; ++row) {
        float* totals = product.sums + row * product.columns + column;
        for (int i = 0; i < width; i += kLanes) {
          const Floats sum = hn::Load(kFloats, group_sums + row * width + i);
          const Floats scale = hn::Load(kFloats, scales.runs[group].scales + i);
          hn::StoreU(hn::MulAdd(sum, scale, hn::LoadU(kFloats, totals + i)), kFloats, totals + i);
        }
      }
    }
  });
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
