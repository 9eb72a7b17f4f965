// Compiled once for each instruction set, by attention.cpp.
#if defined(MINKE_PANELS_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_PANELS_TOGGLE
#undef MINKE_PANELS_TOGGLE
#else
#define MINKE_PANELS_TOGGLE
#endif

#include <algorithm>
#include <bit>
#include <climits>
#include <span>

#include "backends/cpu/kernels/entries-inl.h"

// Attention's two products. Entries may lie anywhere and be of any type, so a few are first staged as a panel: lines of
// kTileColumns lanes, each lane a float or two 16-bit codes. Many queries then share the cost of that.
HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

using Entries = std::span<const std::byte* const>;

inline constexpr hn::Repartition<int16_t, FloatTag> kWords;
inline constexpr int kLaneBytes = 4;
inline constexpr int kPanelTileRows = 6;

// Loads 16 bytes from every fourth of `rows`, side by side.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const std::byte* const* rows, size_t offset) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    return hn::LoadU(tag, reinterpret_cast<const int32_t*>(*rows + offset));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, rows + hn::MaxLanes(half), offset), load_quads(half, rows, offset));
  }
}

// Stores one lane of each of kLanes keys as the one or two lines that it widens to, and returns the next line.
template <class Element>
HWY_INLINE float* store_key_lines(Ints lanes, float* line) {
  const auto store_line = [&](auto vector) HWY_ATTR {
    hn::Store(hn::BitCast(kFloats, vector), kFloats, line);
    line += kTileColumns;
  };
  if constexpr (std::is_same_v<Element, hwy::bfloat16_t>) {
    store_line(hn::ShiftLeft<16>(lanes));
    store_line(hn::And(lanes, hn::Set(kInts, -0x10000)));
  } else if constexpr (std::is_same_v<Element, int8_t>) {
    store_line(hn::ShiftRight<8>(hn::ShiftLeft<8>(hn::BitCast(kWords, lanes))));
    store_line(hn::ShiftRight<8>(hn::BitCast(kWords, lanes)));
  } else {
    store_line(lanes);
  }
  return line;
}

// A column is one of kTileColumns keys, each `bytes` long.
template <class Element>
HWY_NOINLINE HWY_FLATTEN void stage_keys(const std::byte* const* keys, size_t bytes, float* panel) {
  const hn::Repartition<int64_t, FloatTag> pairs;
  for (int column = 0; column < kTileColumns; column += kLanes) {
    const std::byte* rows[kLanes];
    std::copy_n(keys + column, kLanes, rows);
    float* line = panel + column;
    for (size_t offset = 0; offset < bytes; offset += 4 * kLaneBytes) {
      const auto quads = [&](int row) HWY_ATTR { return load_quads(kInts, rows + row, offset); };
      const auto store = [&](auto upper_rows, auto lower_rows) HWY_ATTR {
        const auto a = hn::BitCast(pairs, upper_rows);
        const auto b = hn::BitCast(pairs, lower_rows);
        line = store_key_lines<Element>(hn::BitCast(kInts, hn::InterleaveLower(pairs, a, b)), line);
        line = store_key_lines<Element>(hn::BitCast(kInts, hn::InterleaveUpper(pairs, a, b)), line);
      };
      const Ints q[] = {quads(0), quads(1), quads(2), quads(3)};
      store(hn::InterleaveLower(kInts, q[0], q[1]), hn::InterleaveLower(kInts, q[2], q[3]));
      store(hn::InterleaveUpper(kInts, q[0], q[1]), hn::InterleaveUpper(kInts, q[2], q[3]));
    }
  }
}

// The floats between the panels that stage_values() fills.
inline constexpr int kValuePanel = kSegmentTokens * kTileColumns;

// Stages one block of every value, which starts `offset` bytes into its entry. A line is one position, or two.
template <class Element>
HWY_NOINLINE HWY_FLATTEN void stage_values(Entries entries, size_t offset, float* panels) {
  constexpr bool kPaired = std::is_integral_v<Element>;
  for (size_t key = 0; key < entries.size(); key += kPaired ? 2 : 1, panels += kTileColumns) {
    const std::byte* value = entries[key] + offset;
    const std::byte* next = entries[std::min(key + 1, entries.size() - 1)] + offset;
    constexpr int kStep = kPaired ? 2 * kLanes : kLanes;
    unrolled<VectorShape::kBlock / kStep>([&](int step) HWY_ATTR {
      const int column = step * kStep;
      float* to = panels + column / kTileColumns * kValuePanel + column % kTileColumns;
      if constexpr (kPaired) {
        hn::StoreInterleaved2(load_widened<Element>(kWords, value, column), load_widened<Element>(kWords, next, column),
                              kWords, reinterpret_cast<int16_t*>(to));
      } else {
        hn::Store(load_widened<Element>(kFloats, value, column), kFloats, to);
      }
    });
  }
}

// Fetches entries while the core multiplies, evenly, since a burst would stall it.
class Prefetcher {
 public:
  // `lines` is how many lines of panels the tiles will read for each entry.
  Prefetcher(Entries entries, size_t entry_bytes, int lines)
      : next_(entries.begin()),
        end_(entries.end()),
        entry_bytes_(entry_bytes),
        period_(entries.empty() ? INT_MAX : std::bit_floor<unsigned>(std::max(lines, 1))) {}

  // The lines that a tile reads between calls of advance().
  ptrdiff_t period() const { return period_; }

  HWY_INLINE void advance() {
    if (next_ == end_) return;
    const std::byte* entry = *next_++;
    for (size_t offset = 0; offset < entry_bytes_; offset += 64) __builtin_prefetch(entry + offset);
  }

 private:
  Entries::iterator next_;
  Entries::iterator end_;
  size_t entry_bytes_;
  ptrdiff_t period_;
};

// out[row][column] = rows[row] . the panel's column, plus what is there if `add`.
struct PanelProduct {
  const std::byte* rows;
  size_t row_stride;
  int row_count;
  const float* panel;
  int lines;
  // For codes: where a row has its scale, and the columns' scales.
  size_t scale_offset;
  const float* column_scales;
  float* out;
  size_t out_stride;
  bool add = false;
};

enum class Arithmetic { Floats, Words, VnniWords };

template <Arithmetic A, class Sums>
HWY_INLINE Sums add_lane_products(Sums sums, Floats x, Floats y) {
  if constexpr (A == Arithmetic::Floats) {
    return hn::MulAdd(x, y, sums);
  } else if constexpr (A == Arithmetic::Words) {
    return hn::Add(sums, hn::WidenMulPairwiseAdd(kInts, hn::BitCast(kWords, x), hn::BitCast(kWords, y)));
  } else {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(y.raw));
#else
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(x.raw), "x"(y.raw));
#endif
    return sums;
  }
}

// Each sum takes its terms in the order of the lines.
template <Arithmetic A, int Rows>
HWY_NOINLINE HWY_FLATTEN void panel_tile(const PanelProduct& product, int first_row, Prefetcher& prefetcher) {
  const std::conditional_t<A == Arithmetic::Floats, FloatTag, decltype(kInts)> tag{};
  hn::Vec<decltype(tag)> sums[Rows][kTileVectors];
  const std::byte* rows[Rows];
  unrolled<Rows>([&](int r) HWY_ATTR {
    rows[r] = product.rows + (first_row + r) * product.row_stride;
    unrolled<kTileVectors>([&](int v) HWY_ATTR { sums[r][v] = hn::Zero(tag); });
  });

  const float* panel = product.panel;
  for (ptrdiff_t line = 0; line < product.lines;) {
    prefetcher.advance();
    const ptrdiff_t end = std::min<ptrdiff_t>(line + prefetcher.period(), product.lines);
#pragma GCC unroll 1
    for (; line < end; ++line, panel += kTileColumns) {
      Floats columns[kTileVectors];
      unrolled<kTileVectors>([&](int v) HWY_ATTR { columns[v] = hn::Load(kFloats, panel + v * kLanes); });
      unrolled<Rows>([&](int r) HWY_ATTR {
        const Floats lane = hn::BitCast(kFloats, broadcast(rows[r] + line * kLaneBytes));
        unrolled<kTileVectors>([&](int v) HWY_ATTR {
          sums[r][v] = add_lane_products<A>(sums[r][v], lane, columns[v]);
          if constexpr (A != Arithmetic::Floats) hold_in_register(sums[r][v]);
        });
      });
    }
  }

  const PanelProduct p = product;  // a copy, which the stores cannot change
  unrolled<Rows>([&](int r) HWY_ATTR {
    unrolled<kTileVectors>([&](int v) HWY_ATTR {
      Floats result;
      if constexpr (A == Arithmetic::Floats) {
        result = sums[r][v];
      } else {
        result = hn::Mul(hn::ConvertTo(kFloats, sums[r][v]), hn::LoadU(kFloats, p.column_scales + v * kLanes));
        result = hn::Mul(result, hn::Set(kFloats, scale_of(rows[r], p.scale_offset)));
      }
      float* out = p.out + (first_row + r) * p.out_stride + v * kLanes;
      hn::StoreU(p.add ? hn::Add(result, hn::LoadU(kFloats, out)) : result, kFloats, out);
    });
  });
}

template <Arithmetic A>
void multiply_panel(const PanelProduct& product, Prefetcher& prefetcher) {
  for_row_tiles<kPanelTileRows>(product.row_count,
                                [&]<int Rows>(int first) HWY_ATTR { panel_tile<A, Rows>(product, first, prefetcher); });
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
