// Compiled once for each instruction set, by kernels.cpp.
#if defined(MINKE_FP8_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_FP8_TOGGLE
#undef MINKE_FP8_TOGGLE
#else
#define MINKE_FP8_TOGGLE
#endif

#include "backends/cpu/kernels/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

// Calls body(i, v, weights) for the `v`th vector of one panel's weights at each of two inputs.
HWY_INLINE void for_fp8_pair(const std::byte* codes, const float* scales, auto body) {
  const hn::Repartition<int16_t, FloatTag> words;
  const hn::Repartition<hwy::float16_t, FloatTag> halves;
  unrolled<kPanelVectors>([&](int part) HWY_ATTR {
    // Moved into place, a code is a float16 with the wrong exponent bias. No subnormal float32 arises to stall the CPU.
    const auto bytes = hn::LoadU(hn::Rebind<int8_t, decltype(words)>(), reinterpret_cast<const int8_t*>(codes) + 2 * part * kLanes);
    const auto moved = hn::BitCast(halves, hn::And(hn::ShiftLeft<7>(hn::PromoteTo(words, bytes)), hn::Set(words, ~0x4000)));
    unrolled<2>([&](int half) HWY_ATTR {
      const int index = 2 * part + half;
      const Floats levels = half == 0 ? hn::PromoteLowerTo(kFloats, moved) : hn::PromoteUpperTo(kFloats, moved);
      const int v = index % kPanelVectors;
      body(index / kPanelVectors, v, hn::Mul(levels, hn::Load(kFloats, scales + v * kLanes)));
    });
  });
}

// A block of FP8 weights, a few panels wide.
struct Fp8Block {
  BlockRow codes;
  const BlockScales* scales;
  int group;
  ptrdiff_t ahead;

  // Calls body(input, v, weights) for each vector of weights, in the order of the inputs.
  template <int Vectors>
  HWY_INLINE void each(auto body) const {
    const BlockScales::Run* run = scales->runs;
    for (ptrdiff_t first = 0; first < codes.inputs; first += group, ++run) {
      const ptrdiff_t end = std::min<ptrdiff_t>(first + group, codes.inputs);
#pragma GCC unroll 1
      for (ptrdiff_t input = first; input < end; input += 4) {
        unrolled<Vectors / kPanelVectors>([&](int p) HWY_ATTR {
          const std::byte* line = codes.first + p * codes.panel_stride + input * kPanelRows;
          __builtin_prefetch(line + ahead);
          unrolled<2>([&](int pair) HWY_ATTR {
            for_fp8_pair(line + 2 * pair * kPanelRows, run->scales + p * kPanelRows, [&](int i, int v, Floats weights) HWY_ATTR {
              body(input + 2 * pair + i, p * kPanelVectors + v, weights);
            });
          });
        });
      }
    }
  }
};

// A few rows decode the weights as they go.
template <int Rows, int Vectors>
HWY_NOINLINE HWY_FLATTEN void fp8_tile(const Fp8Block block, const Tile& tile) {
  const float* rows[Rows];
  unrolled<Rows>([&](int r) { rows[r] = reinterpret_cast<const float*>(tile.operands[r] + tile.operand_offset); });
  FloatSums<Rows, Vectors> sums;
  sums.each([&](Floats& sum, int r, int c) HWY_ATTR { sum = hn::LoadU(kFloats, tile.sums + r * tile.sums_stride + c); });
  block.each<Vectors>([&](ptrdiff_t input, int v, Floats weights) HWY_ATTR {
    unrolled<Rows>([&](int r) HWY_ATTR {
      sums.sums[r][v] = hn::MulAdd(hn::Set(kFloats, rows[r][input]), weights, sums.sums[r][v]);
    });
  });
  sums.each([&](Floats& sum, int r, int c) HWY_ATTR { hn::StoreU(sum, kFloats, tile.sums + r * tile.sums_stride + c); });
}

inline constexpr int kFp8PanelFloats = coded::kBlockInputs * kPanelRows;

// Many share a float32 copy, which gives the same bits.
HWY_NOINLINE HWY_FLATTEN inline void widen_fp8(const Fp8Block block, float* to) {
  block.each<kBlockTileVectors>([&](ptrdiff_t input, int v, Floats weights) HWY_ATTR {
    hn::Store(weights, kFloats, to + v / kPanelVectors * kFp8PanelFloats + input * kPanelRows + v % kPanelVectors * kLanes);
  });
}

inline void multiply_fp8(const Product& product) {
  constexpr int kFewRowVectors = 4;
  const Coding& coding = product.weights.shape.format.coding;
  const coded::Block shape(coding);
  const int rows = static_cast<int>(product.operands.size());
  const int vectors = rows <= 2 ? kFewRowVectors : kBlockTileVectors;
  BlockScales scales;
  alignas(64) float widened[kBlockTileVectors / kPanelVectors * kFp8PanelFloats];

  for_blocks(product, vectors * kLanes, [&](const BlockRow& block, int input, int column, ptrdiff_t ahead) HWY_ATTR {
    for (int p = 0; p < vectors / kPanelVectors; ++p) {
      prefetch<1>([&](int) { return block.first + p * block.panel_stride + ahead; }, shape.codes);
    }
    scales.read(coding, block, vectors, coding.group);
    const Fp8Block weights{{block.first + shape.codes, block.panel_stride, block.inputs}, &scales, coding.group, ahead};
    Tile tile{.operands = product.operands.data(),
              .operand_offset = input * sizeof(float),
              .depth = block.inputs,
              .sums = product.sums + column,
              .sums_stride = static_cast<size_t>(product.columns)};
    if (rows == 1) return fp8_tile<1, kFewRowVectors>(weights, tile);
    if (rows == 2) return fp8_tile<2, kFewRowVectors>(weights, tile);
    widen_fp8(weights, widened);
    for (int first = 0; first < vectors * kLanes; first += kTileColumns, tile.sums += kTileColumns) {
      for (int p = 0; p * kPanelRows < kTileColumns; ++p) {
        tile.panels[p] = reinterpret_cast<const std::byte*>(widened + p * kFp8PanelFloats + first);
      }
      run_tiles<Layout::F32>(tile, rows);
    }
  });
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
