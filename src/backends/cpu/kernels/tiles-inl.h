// Compiled once for each instruction set, by kernels.cpp.
#if defined(MINKE_TILES_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_TILES_TOGGLE
#undef MINKE_TILES_TOGGLE
#else
#define MINKE_TILES_TOGGLE
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "backends/cpu/kernels/operands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

// A tile is as many sums as the registers hold: up to kTileRows activation rows by kTileVectors vectors of outputs.
inline constexpr int kTileVectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int kTileColumns = kTileVectors * kLanes;
template <Layout L>
inline constexpr int kTileRows = L == Layout::Int8 && HWY_REGISTERS < 32 ? 5 : 6;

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

// Calls body(i) for i below Count, unrolled, so that arrays indexed by it stay in registers.
template <int Count>
HWY_INLINE void unrolled(auto body) {
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) body(i);
}

// Walks down the tile's panels, a line at a time.
template <Layout L, int Vectors>
class PanelCursor {
 public:
  explicit PanelCursor(const Tile& tile) : panels_(tile.panels), ahead_(tile.ahead), ahead_step_(tile.ahead_step) {}

  template <class T>
  HWY_INLINE const T* vector(int index) const {
    const int column = index * kLanes;
    return reinterpret_cast<const T*>(panels_[column / kPanelRows] + offset_ + column % kPanelRows * kLaneBytes);
  }

  HWY_INLINE void advance() {
    unrolled<divide_up(Vectors * kLanes, kPanelRows)>([&](int p) { __builtin_prefetch(panels_[p] + ahead_); });
    ahead_ += ahead_step_;
    offset_ += kPanelRows * kLaneBytes;
  }

 private:
  static constexpr int kLaneBytes = lane_inputs(L) * element_bytes(L);
  decltype(Tile::panels) panels_;
  ptrdiff_t offset_ = 0;
  ptrdiff_t ahead_;
  ptrdiff_t ahead_step_;
};

// Float sums in registers. Attention mixes its values with this too.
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

// Adds to each lane of `sums` the product of its four weight bytes with the four codes in `x`.
template <bool Vnni, class Ints>
HWY_INLINE Ints add_quad_products(Ints sums, Ints weights, Ints x) {
  const auto unsigned_weights = hn::BitCast(hn::Repartition<uint8_t, FloatTag>(), weights);
  const auto codes = hn::BitCast(hn::Repartition<int8_t, FloatTag>(), x);
  if constexpr (Vnni) {
    // Highway offers this instruction only with all of Ice Lake's extensions, which Cascade Lake and Alder Lake lack.
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(unsigned_weights.raw), "v"(codes.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(unsigned_weights.raw), "x"(codes.raw));
#endif
    return sums;
  } else if constexpr (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) {
    // The codes are made so that this never saturates.
    const hn::Repartition<int16_t, FloatTag> words;
    const auto pairs = hn::SatWidenMulPairwiseAdd(words, unsigned_weights, codes);
    return hn::Add(sums, hn::WidenMulPairwiseAdd(kInts, pairs, hn::Set(words, 1)));
  } else {
    return hn::SumOfMulQuadAccumulate(kInts, unsigned_weights, codes, sums);
  }
}

// Left to itself, GCC regroups integer sums until they no longer fit the registers.
HWY_INLINE void hold_in_register([[maybe_unused]] auto& sum) {
#if HWY_ARCH_X86 && !HWY_COMPILER_CLANG
  asm("" : "+v"(sum.raw));
#endif
}

// Leaves out the weights' scales.
template <bool Vnni, int Rows, int Vectors>
HWY_FLATTEN void int8_tile(const Tile& tile) {
  using Ints = hn::Vec<decltype(kInts)>;
  PanelCursor<Layout::Int8, Vectors> cursor(tile);
  size_t offset = tile.operand_offset;
  for (int left = tile.depth; left > 0; left -= int8::kActivationGroup, offset += sizeof(Int8Group)) {
    const ptrdiff_t inputs = std::min(left, int8::kActivationGroup);
    const Int8Group* groups[Rows];
    const int8_t* ends[Rows];
    Ints sums[Rows][Vectors];
    unrolled<Rows>([&](int r) HWY_ATTR {
      groups[r] = reinterpret_cast<const Int8Group*>(tile.operands[r] + offset);
      ends[r] = groups[r]->codes.data() + inputs;
      unrolled<Vectors>([&](int v) HWY_ATTR { sums[r][v] = hn::Set(kInts, groups[r]->correction); });
    });

#pragma GCC unroll 1
    for (ptrdiff_t input = -inputs; input != 0; input += 4, cursor.advance()) {
      Ints weights[Vectors];
      unrolled<Vectors>([&](int v) HWY_ATTR { weights[v] = hn::LoadU(kInts, cursor.template vector<int32_t>(v)); });
      unrolled<Rows>([&](int r) HWY_ATTR {
        int32_t codes = 0;
        std::memcpy(&codes, ends[r] + input, sizeof(codes));
        unrolled<Vectors>([&](int v) HWY_ATTR {
          sums[r][v] = add_quad_products<Vnni>(sums[r][v], weights[v], hn::Set(kInts, codes));
          hold_in_register(sums[r][v]);
        });
      });
    }

    unrolled<Rows>([&](int r) HWY_ATTR {
      const Floats scale = hn::Set(kFloats, groups[r]->scale);
      unrolled<Vectors>([&](int v) HWY_ATTR {
        float* total = tile.sums + r * tile.sums_stride + v * kLanes;
        hn::StoreU(hn::MulAdd(hn::ConvertTo(kFloats, sums[r][v]), scale, hn::LoadU(kFloats, total)), kFloats, total);
      });
    });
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
  tile.ahead_step = divide_up<ptrdiff_t>(tile.ahead_step, divide_up(rows, kTileRows<L>));
  for_row_tiles<kTileRows<L>>(rows, [&]<int Rows>(int) HWY_ATTR {
    run_tile<L, Vnni, Rows, kTileVectors>(tile);
    tile.operands += Rows;
    tile.sums += Rows * tile.sums_stride;
    tile.ahead += tile.ahead_step * (tile.depth / lane_inputs(L));
  });
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
