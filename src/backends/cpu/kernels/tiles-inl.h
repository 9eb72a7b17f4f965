// Compiled once for each instruction set, by kernels.cpp.
#if defined(MINKE_TILES_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_TILES_TOGGLE
#undef MINKE_TILES_TOGGLE
#else
#define MINKE_TILES_TOGGLE
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/kernels/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

// A tile is as many sums as the registers hold: up to kTileRows activation rows by kTileVectors vectors of outputs.
inline constexpr int kTileVectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int kTileColumns = kTileVectors * kLanes;
inline constexpr int kTileRows = 6;

// Adds, to sums[row][column], the products over `depth` inputs. Each sum takes its terms in the order of the inputs.
struct Tile {
  std::array<const std::byte*, kStripRows / kPanelRows> panels;  // each at the tile's first column and input
  const std::byte* const* operands;
  size_t operand_offset = 0;  // in bytes, of the first input
  int depth;
  float* sums;
  size_t sums_stride;
  // While it reads each line of a panel, the tile prefetches `ahead` bytes past the panel's pointer and moves that on.
  ptrdiff_t ahead = 0;
  ptrdiff_t ahead_step = 0;
};

// The first `bytes` from start(panel), for each panel that so many vectors span.
template <int Vectors>
HWY_INLINE void prefetch(auto start, ptrdiff_t bytes) {
  const auto line = [&](ptrdiff_t at) {
    unrolled<divide_up(Vectors * kLanes, kPanelRows)>([&](int p) { __builtin_prefetch(start(p) + at); });
  };
  line(0);
  for (ptrdiff_t done = 64; done < bytes; done = opaque(done + 64)) line(done);
}

// Walks down the tile's panels, a line at a time.
template <Layout L, int Vectors>
class PanelCursor {
 public:
  explicit PanelCursor(const Tile& tile) : panels_(tile.panels), ahead_(tile.ahead), ahead_step_(tile.ahead_step) {}

  template <class T>
  HWY_INLINE const T* vector(int index, int line = 0) const {
    const int column = index * kLanes;
    return reinterpret_cast<const T*>(panels_[column / kPanelRows] + offset_ +
                                      (line * kPanelRows + column % kPanelRows) * kLaneBytes);
  }

  HWY_INLINE void advance() {
    unrolled<divide_up(Vectors * kLanes, kPanelRows)>([&](int p) { __builtin_prefetch(panels_[p] + ahead_); });
    ahead_ += ahead_step_;
    offset_ += kPanelRows * kLaneBytes;
  }

  // Prefetches no line twice, which matters when many tiles share the prefetching.
  HWY_INLINE void advance(int lines) {
    prefetch<Vectors>([&](int p) { return panels_[p] + ahead_; }, lines * ahead_step_);
    ahead_ += lines * ahead_step_;
    offset_ += lines * kPanelRows * kLaneBytes;
  }

 private:
  static constexpr int kLaneBytes = lane_inputs(L) * element_bytes(L);
  decltype(Tile::panels) panels_;
  ptrdiff_t offset_ = 0;
  ptrdiff_t ahead_;
  ptrdiff_t ahead_step_;
};

// Float sums in registers.
template <int Rows, int Vectors>
struct FloatSums {
  Floats sums[Rows][Vectors];

  HWY_INLINE void each(auto body) {
    unrolled<Rows>([&](int r)
                       HWY_ATTR { unrolled<Vectors>([&](int v) HWY_ATTR { body(sums[r][v], r, v * kLanes); }); });
  }

  HWY_INLINE void multiply_add(auto row_factor, auto column_factors) {
    Floats columns[Vectors];
    unrolled<Vectors>([&](int v) HWY_ATTR { columns[v] = column_factors(v); });
    unrolled<Rows>([&](int r) HWY_ATTR {
      const Floats x = hn::Set(kFloats, row_factor(r));
      unrolled<Vectors>([&](int v) HWY_ATTR { sums[r][v] = hn::MulAdd(x, columns[v], sums[r][v]); });
    });
  }
};

template <Layout L, int Rows, int Vectors>
HWY_FLATTEN void float_tile(const Tile& tile) {
  // Tiles count inputs up to zero from the ends of their rows, which frees the one register that they are short of.
  const float* ends[Rows];
  unrolled<Rows>(
      [&](int r) { ends[r] = reinterpret_cast<const float*>(tile.operands[r] + tile.operand_offset) + tile.depth; });
  FloatSums<Rows, Vectors> block;
  block.each([&](Floats& sum, int r, int c)
                 HWY_ATTR { sum = hn::LoadU(kFloats, tile.sums + r * tile.sums_stride + c); });

  PanelCursor<L, Vectors> cursor(tile);
  for (ptrdiff_t input = -tile.depth; input < 0; input += lane_inputs(L), cursor.advance()) {
    unrolled<lane_inputs(L)>([&](int half) HWY_ATTR {
      const auto weights = [&](int v) HWY_ATTR {
        if constexpr (L == Layout::F32) {
          return hn::LoadU(kFloats, cursor.template vector<float>(v));
        } else if constexpr (L == Layout::F16) {
          const hn::Rebind<hwy::float16_t, FloatTag> halves;
          return hn::PromoteTo(kFloats, hn::LoadU(halves, cursor.template vector<hwy::float16_t>(v)));
        } else {
          const auto pairs = hn::LoadU(kInts, cursor.template vector<int32_t>(v));
          return hn::BitCast(kFloats, half == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(kInts, -0x10000)));
        }
      };
      block.multiply_add([&](int r) { return ends[r][input + half]; }, weights);
    });
  }
  block.each([&](Floats& sum, int r, int c)
                 HWY_ATTR { hn::StoreU(sum, kFloats, tile.sums + r * tile.sums_stride + c); });
}

// Leaves out the weights' scales.
template <bool Vnni, int Rows, int Vectors>
HWY_FLATTEN void int8_tile(const Tile& tile) {
  constexpr Dot kDot = kDotFor<Vnni, /*FitsWords=*/true>;
  constexpr int kRunSteps = int8::kRun / 4;
  PanelCursor<Layout::Int8, Vectors> cursor(tile);
  IntegerSums<kDot, Rows, Vectors> block;
  // Each run's 16-bit sums are added to these, for which no register is left.
  Ints room[Rows][Vectors] = {};
  const std::byte* rows[Rows];
  unrolled<Rows>([&](int r) { rows[r] = tile.operands[r] + tile.operand_offset; });

  ptrdiff_t place = 0;
  for (int left = tile.depth; left > 0; left -= int8::kActivationGroup) {
    const ptrdiff_t end = place + std::min(left, int8::kActivationGroup) / int8::kRun * sizeof(Int8Group::Run);
    const ptrdiff_t start = place;
    const auto group = [&](int r) { return reinterpret_cast<const Int8Group*>(rows[r] + start); };
    const auto run = [&](int r) { return reinterpret_cast<const Int8Group::Run*>(rows[r] + place); };
    if constexpr (kDot != Dot::Words) {
      block.each([&](Ints& sum, int r, int) HWY_ATTR { sum = broadcast(&group(r)->correction); });
    }
    do {
      if constexpr (kDot == Dot::Words) {
        block.each([&](Ints& sum, int r, int) HWY_ATTR { sum = broadcast(&run(r)->corrections); });
      }
      unrolled<kRunSteps>([&](int step) HWY_ATTR {
        block.add([&](int r) { return run(r)->codes.data() + 4 * step; },
                  [&](int v) HWY_ATTR { return hn::LoadU(kInts, cursor.template vector<int32_t>(v, step)); });
      });
      cursor.advance(kRunSteps);
      if constexpr (kDot == Dot::Words) {
        auto* totals = opaque(room);
        block.each([&](Ints& sum, int r, int v) HWY_ATTR { totals[r][v] = hn::Add(totals[r][v], block.whole(sum)); });
      }
    } while ((place = opaque(place + sizeof(Int8Group::Run))) < end);

    auto* totals = opaque(room);
    float* row = tile.sums;
    const size_t stride = tile.sums_stride;
    unrolled<Rows>([&](int r) HWY_ATTR {
      const Floats scale = hn::Set(kFloats, group(r)->scale);
      unrolled<Vectors>([&](int v) HWY_ATTR {
        const Ints exact = kDot == Dot::Words ? std::exchange(totals[r][v], hn::Zero(kInts)) : block.sums[r][v];
        const Floats sum = hn::MulAdd(hn::ConvertTo(kFloats, exact), scale, hn::LoadU(kFloats, row + v * kLanes));
        hn::StoreU(sum, kFloats, row + v * kLanes);
      });
      row += stride;
    });
    place = start + sizeof(Int8Group);
  }
}

template <Layout L, bool Vnni, int Rows, int Vectors>
HWY_NOINLINE void run_tile(const Tile& tile) {
  if constexpr (L == Layout::Int8) {
    int8_tile<Vnni, Rows, Vectors>(tile);
  } else {
    float_tile<L, Rows, Vectors>(tile);
  }
}

// Cuts `rows` into the fewest tiles of at most Most, evenly, and calls body<Rows>(first row) for each.
template <int Most>
HWY_INLINE void for_row_tiles(int rows, auto body) {
  for (int first = 0, tiles = divide_up(rows, Most); tiles > 0; --tiles) {
    const int count = divide_up(rows - first, tiles);
    [&]<int... Index>(std::integer_sequence<int, Index...>) HWY_ATTR {
      ((count == Index + 1 ? body.template operator()<Index + 1>(first) : void()), ...);
    }(std::make_integer_sequence<int, Most>());
    first += count;
  }
}

// Runs one column of tiles down the rows. They share the prefetching, so that memory works as steadily as the core.
template <Layout L, bool Vnni = false>
HWY_NOINLINE void run_tiles(Tile tile, int rows) {
  tile.ahead_step = divide_up<ptrdiff_t>(tile.ahead_step, divide_up(rows, kTileRows));
  for_row_tiles<kTileRows>(rows, [&]<int Rows>(int) HWY_ATTR {
    run_tile<L, Vnni, Rows, kTileVectors>(tile);
    tile.operands += Rows;
    tile.sums += Rows * tile.sums_stride;
    tile.ahead += tile.ahead_step * (tile.depth / lane_inputs(L));
  });
}

// One or two rows leave registers for a wider tile, which reads from more places at once.
inline constexpr int kOneRowVectors = std::min(8, kStripRows / kLanes);
inline constexpr int kTwoRowVectors = std::min(4, kStripRows / kLanes);

constexpr int tile_width(int rows) {
  return (rows == 1 ? kOneRowVectors : rows == 2 ? kTwoRowVectors : kTileVectors) * kLanes;
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
