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

// The codes of four inputs of one panel.
inline constexpr int kFp8LineInputs = 4;
inline constexpr int kFp8LineCodes = kFp8LineInputs * kPanelRows;

// Moved into place, FP8 codes are float16 numbers of 1/256 their value. That makes a piece of an F16 panel, and no
// subnormal float32 arises to stall the CPU.
HWY_INLINE void widen_fp8_line(const std::byte* line, ptrdiff_t ahead, hwy::float16_t* to) {
  const hn::CappedTag<int16_t, kPanelRows> words;
  __builtin_prefetch(line + ahead);
  unrolled<kFp8LineCodes / 2 / hn::MaxLanes(words)>([&](int v) HWY_ATTR {
    const int index = v * static_cast<int>(hn::Lanes(words));
    const auto pairs = hn::LoadU(words, reinterpret_cast<const int16_t*>(line) + index);
    unrolled<2>([&](int i) HWY_ATTR {
      const auto halves = hn::And(hn::ShiftRight<1>(i == 0 ? hn::ShiftLeft<8>(pairs) : pairs), hn::Set(words, ~0x407f));
      const hn::Rebind<hwy::float16_t, decltype(words)> tag;
      hn::Store(hn::BitCast(tag, halves), tag, to + (index / kPanelRows * 2 + i) * kPanelRows + index % kPanelRows);
    });
  });
}

// Sets the tile's sums, from panels of FP8 codes. A few rows widen a line at a time, so that memory never rests.
template <int Rows, int Vectors>
HWY_NOINLINE HWY_FLATTEN void fp8_tile(const Tile& given) {
  const Tile tile = given;
  const float* rows[Rows];
  unrolled<Rows>([&](int r) { rows[r] = reinterpret_cast<const float*>(tile.operands[r] + tile.operand_offset); });
  FloatSums<Rows, Vectors> block;
  block.each([](Floats& sum, int, int) HWY_ATTR { sum = hn::Zero(kFloats); });
  // Zen converts twice as fast from memory as from a register, once the store is done. So widening runs ahead.
  constexpr ptrdiff_t kLead = 2;
  alignas(64) hwy::float16_t ring[2 * kLead][Vectors / kPanelVectors][kFp8LineCodes];
  const ptrdiff_t lines = tile.depth / kFp8LineInputs;
  for (ptrdiff_t line = -kLead; line < lines; ++line) {
    if (const ptrdiff_t next = line + kLead; next < lines) {
      unrolled<Vectors / kPanelVectors>([&](int p) HWY_ATTR {
        widen_fp8_line(tile.panels[p] + next * kFp8LineCodes, tile.ahead, ring[next & (2 * kLead - 1)][p]);
      });
    }
    if (line < 0) continue;
    const auto* panels = opaque(ring[line & (2 * kLead - 1)]);
    unrolled<kFp8LineInputs>([&](int i) HWY_ATTR {
      block.each([&](Floats& sum, int r, int c) HWY_ATTR {
        const auto* halves = &panels[c / kPanelRows][i * kPanelRows + c % kPanelRows];
        const Floats weights = hn::PromoteTo(kFloats, hn::Load(hn::Rebind<hwy::float16_t, FloatTag>(), halves));
        sum = hn::MulAdd(hn::Set(kFloats, rows[r][line * kFp8LineInputs + i]), weights, sum);
      });
    });
  }
  block.each([&](Floats& sum, int r, int c)
                 HWY_ATTR { hn::Store(sum, kFloats, tile.sums + r * tile.sums_stride + c); });
}

// The same for more rows, which share a widened copy.
inline void run_fp8_tiles(Tile tile, int rows) {
  alignas(64) hwy::float16_t widened[kBlockTileVectors / kPanelVectors][coded::kBlockInputs * kPanelRows];
  for (size_t p = 0; p < std::size(widened); ++p) {
    for (int code = 0; code < tile.depth * kPanelRows; code += kFp8LineCodes) {
      widen_fp8_line(tile.panels[p] + code, tile.ahead, &widened[p][code]);
    }
    tile.panels[p] = reinterpret_cast<const std::byte*>(widened[p]);
  }
  tile.ahead = 0;
  std::fill_n(tile.sums, rows * tile.sums_stride, 0.0F);
  for (size_t done = 0; done < tile.sums_stride; done += kTileColumns, tile.sums += kTileColumns) {
    run_tiles<Layout::F16>(tile, rows);
    tile.panels[0] += kTileColumns * sizeof(hwy::float16_t);
  }
}

// Sums each group apart, and then scales it.
inline void multiply_fp8(const Product& product) {
  const Coding& coding = product.weights.shape.format.coding;
  const coded::Block shape(coding);
  const int rows = static_cast<int>(product.operands.size());
  const int width = std::max(kPanelRows, tile_width(rows));
  BlockScales scales;
  alignas(64) float group_sums[Product::kMostRows * kBlockTileVectors * kLanes];

  for_blocks(product, width, [&](const BlockRow& block, int input, int column, ptrdiff_t ahead) HWY_ATTR {
    scales.read(coding, block, width / kLanes, coding.group);
    for (int first = 0, group = 0; first < block.inputs; first += coding.group, ++group) {
      Tile tile{.operands = product.operands.data(),
                .operand_offset = (input + first) * sizeof(float),
                .depth = std::min(coding.group, block.inputs - first),
                .sums = group_sums,
                .sums_stride = static_cast<size_t>(width),
                .ahead = ahead};
      for (int p = 0; p * kPanelRows < width; ++p) {
        tile.panels[p] = block.first + p * block.panel_stride + shape.codes + first * kPanelRows;
      }
      if (rows == 1) fp8_tile<1, kOneRowVectors>(tile);
      if (rows == 2) fp8_tile<2, kTwoRowVectors>(tile);
      if (rows == 3) fp8_tile<3, kBlockTileVectors>(tile);
      if (rows == 4) fp8_tile<4, kBlockTileVectors>(tile);
      if (rows > 4) run_fp8_tiles(tile, rows);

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
