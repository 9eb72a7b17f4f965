// Compiled once for each instruction set, by kernels.cpp.
#if defined(MINKE_ATTENTION_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_ATTENTION_TOGGLE
#undef MINKE_ATTENTION_TOGGLE
#else
#define MINKE_ATTENTION_TOGGLE
#endif

#include <algorithm>

#include "backends/cpu/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

static_assert(kPageTokens == kPanelRows, "the keys of a page are multiplied as one panel");

// A latent is both key and value, and is stored as a value. This turns a page of them into a panel of keys.
inline void transpose_page(const std::byte* page, size_t bytes, std::byte* panel) {
  const hn::FixedTag<uint32_t, 4> four;
  const size_t lanes = bytes / kPageTokens / sizeof(uint32_t);
  const auto* from = reinterpret_cast<const uint32_t*>(page);
  auto* to = reinterpret_cast<uint32_t*>(panel);
  for (size_t row = 0; row < kPageTokens; row += 4) {
    for (size_t lane = 0; lane < lanes; lane += 4) {
      const auto source = [&](size_t i) HWY_ATTR { return hn::LoadU(four, from + (row + i) * lanes + lane); };
      const auto low_even = hn::InterleaveLower(four, source(0), source(2));
      const auto low_odd = hn::InterleaveLower(four, source(1), source(3));
      const auto high_even = hn::InterleaveUpper(four, source(0), source(2));
      const auto high_odd = hn::InterleaveUpper(four, source(1), source(3));
      uint32_t* corner = to + lane * kPanelRows + row;
      hn::StoreU(hn::InterleaveLower(four, low_even, low_odd), four, corner);
      hn::StoreU(hn::InterleaveUpper(four, low_even, low_odd), four, corner + kPanelRows);
      hn::StoreU(hn::InterleaveLower(four, high_even, high_odd), four, corner + 2 * kPanelRows);
      hn::StoreU(hn::InterleaveUpper(four, high_even, high_odd), four, corner + 3 * kPanelRows);
    }
  }
}

template <Layout L>
void score_keys(const Segment& segment, int keys) {
  const PageShape& shape = segment.shape;
  const int rows = static_cast<int>(segment.queries.size());
  for (int row = 0; row < rows; ++row) {
    std::fill_n(segment.scores + row * kSegmentTokens, round_up(keys, kTileColumns), 0.0F);
  }
  // Past the last page a tile reads that page again. Those scores, like those of unwritten slots, are masked.
  const auto page_of = [&](int key) { return segment.pages[std::min(key, keys - 1) / kPageTokens]; };
  for (int first = 0; first < keys; first += kTileColumns) {
    Tile tile{.operands = segment.queries.data(),
              .depth = shape.key_stride,
              .sums = segment.scores + first,
              .sums_stride = kSegmentTokens,
              .ahead_step = kPanelRows * sizeof(uint32_t)};
    for (int p = 0; p * kPageTokens < kTileColumns; ++p) {
      const std::byte* panel = page_of(first + p * kPageTokens);
      if (shape.latent) {
        std::byte* transposed = segment.panels + p * shape.key_bytes();
        if (first % kPageTokens == 0) transpose_page(panel, shape.key_bytes(), transposed);
        panel = transposed;
      }
      tile.panels[p] = panel + first % kPageTokens * sizeof(uint32_t);
    }
    // Prefetches what is needed next: the values behind these keys, or the latents that follow.
    const std::byte* next = shape.latent ? page_of(first + kTileColumns) : tile.panels[0] + shape.key_bytes();
    tile.ahead = next - tile.panels[0];
    run_tiles<L>(tile, rows);
  }
}

// Turns scores into undivided softmax weights, which are zero from `visible` to `keys`.
inline SoftmaxState weigh_scores(float* scores, int visible, int keys) {
  const int padded = round_up(keys, kLanes);
  std::fill(scores + visible, scores + padded, -INFINITY);
  Floats largest = hn::Set(kFloats, -FLT_MAX);
  for (int i = 0; i < padded; i += kLanes) largest = hn::Max(largest, hn::LoadU(kFloats, scores + i));
  largest = hn::MaxOfLanes(kFloats, largest);
  Floats total = hn::Zero(kFloats);
  for (int i = 0; i < padded; i += kLanes) {
    const Floats weight = decay(hn::Sub(hn::LoadU(kFloats, scores + i), largest));
    hn::StoreU(weight, kFloats, scores + i);
    total = hn::Add(total, weight);
  }
  return {hn::GetLane(largest), hn::ReduceSum(kFloats, total)};
}

// Stops at the last key that a row of the tile sees: beyond it a slot may hold anything, and 0 * NaN is not 0.
template <Layout L, int Rows>
HWY_NOINLINE HWY_FLATTEN void mix_values(const Segment& segment, int first_row, int column) {
  using Element = std::conditional_t<L == Layout::F32, float, hwy::bfloat16_t>;
  const PageShape& shape = segment.shape;
  const ptrdiff_t stride = shape.value_stride();
  const float* weights = segment.scores + first_row * kSegmentTokens;
  const int keys = segment.visible[first_row + Rows - 1];

  FloatSums<Rows, kTileVectors> block;
  block.each([](Floats& sum, int, int) HWY_ATTR { sum = hn::Zero(kFloats); });
  for (int first = 0; first < keys; first += kPageTokens) {
    const auto* value =
        reinterpret_cast<const Element*>(segment.pages[first / kPageTokens] + shape.values_offset()) + column;
    const ptrdiff_t end = std::min(first + kPageTokens, keys);
#pragma GCC unroll 1
    for (ptrdiff_t key = first; key < end; ++key, value += stride) {
      const auto values = [&](int v) HWY_ATTR {
        const auto stored = hn::LoadU(hn::Rebind<Element, FloatTag>(), value + v * kLanes);
        if constexpr (L == Layout::F32) {
          return stored;
        } else {
          return hn::PromoteTo(kFloats, stored);
        }
      };
      block.multiply_add([&](int r) { return weights[r * kSegmentTokens + key]; }, values);
    }
  }
  float* mixed = segment.mixed + first_row * shape.value_width + column;
  block.each([&](Floats& sum, int r, int c) HWY_ATTR { hn::StoreU(sum, kFloats, mixed + r * shape.value_width + c); });
}

template <Layout L>
void attend_as(const Segment& segment) {
  const int rows = static_cast<int>(segment.queries.size());
  const int keys = segment.visible[rows - 1];
  score_keys<L>(segment, keys);
  for (int row = 0; row < rows; ++row) {
    segment.states[row] = weigh_scores(segment.scores + row * kSegmentTokens, segment.visible[row], keys);
  }
  for (int column = 0; column < segment.shape.value_width; column += kTileColumns) {
    for_row_tiles<kTileRows<L>>(rows,
                                [&]<int Rows>(int first) HWY_ATTR { mix_values<L, Rows>(segment, first, column); });
  }
}

inline void attend(const Segment& segment) {
  segment.shape.layout == Layout::F32 ? attend_as<Layout::F32>(segment) : attend_as<Layout::BF16>(segment);
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
