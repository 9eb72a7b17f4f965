// Compiled once for each instruction set, by coded.cpp.
#if defined(MINKE_CODED_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_CODED_TOGGLE
#undef MINKE_CODED_TOGGLE
#else
#define MINKE_CODED_TOGGLE
#endif

#include <algorithm>
#include <array>

#include "backends/cpu/kernels/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

// A span is four steps, each of four inputs.
inline constexpr int kSpanInputs = 16;
inline constexpr int kBlockSpans = coded::kBlockInputs / kSpanInputs;

// Reads a block's codes as whole bytes.
template <int Bits, bool Table = false>
class CodeReader {
 public:
  static constexpr int kSpanBytes = coded::Block::plane_bytes(Bits, kSpanInputs);
  static constexpr bool kSmall = Bits < 8 && !Table;

  explicit CodeReader(const BlockRow& codes) : codes_(codes), high_(coded::Block::plane_bytes(kLow, codes.inputs)) {}

  HWY_INLINE Ints operator()(ptrdiff_t span, int step, int vector) const {
    const Ints low = field<kLow, 0>(line(span * (kLow / 2) + step * kLow / 8, 0, vector), step * kLow % 8);
    if constexpr (Table) {
      const hn::Repartition<int8_t, FloatTag> bytes;
      const auto levels = hn::Xor(hn::LoadDup128(bytes, kIq4Levels.data()), hn::Set(bytes, -kCodeOffset));
      return hn::TableLookupBytes(levels, low);
    } else if constexpr (kHigh == 2) {
      return hn::Or(low, field<2, kLow>(line(span, high_, vector), 2 * step));
    } else if constexpr (kHigh == 1) {
      return hn::Or(low, field<1, kLow>(hn::ShiftRightSame(line(span >> 1, high_, vector), (span & 1) * 4), step));
    } else {
      return low;
    }
  }

 private:
  static constexpr int kLow = coded::low_bits(Bits);
  static constexpr int kHigh = Bits - kLow;

  HWY_INLINE Ints line(ptrdiff_t index, ptrdiff_t plane, int vector) const {
    return hn::LoadU(kInts, reinterpret_cast<const int32_t*>(codes_.at(plane + index * coded::kLineBytes, vector, 4)));
  }

  // Of each byte, the `Width` bits at `from`, moved to `To`.
  template <int Width, int To>
  static HWY_INLINE Ints field(Ints words, int from) {
    if constexpr (Width == 8) return words;
    const Ints moved = from > To ? hn::ShiftRightSame(words, from - To) : hn::ShiftLeftSame(words, To - from);
    return hn::And(moved, hn::Set(kInts, static_cast<int32_t>((((1U << Width) - 1) << To) * 0x01010101U)));
  }

  BlockRow codes_;
  ptrdiff_t high_;
};

// Adds one block's products to sums[row][column].
struct CodedTile {
  BlockRow codes;
  const BlockScales* scales;
  int run;
  const std::byte* const* operands;
  size_t operand_offset;
  float* sums;
  size_t sums_stride;
  // In each span, the tile prefetches the next `ahead_step` bytes of each of these panels.
  BlockRow ahead;
  ptrdiff_t ahead_step;
};

template <class Reader, Dot D, int Rows, int Vectors>
HWY_NOINLINE HWY_FLATTEN void coded_tile(const CodedTile& given) {
  const CodedTile tile = given;
  const Reader reader(tile.codes);
  const BlockScales::Run* scales = tile.scales->runs;
  const std::byte* rows[Rows];
  unrolled<Rows>([&](int r) { rows[r] = tile.operands[r] + tile.operand_offset; });
  const std::byte* ahead = tile.ahead.first;

  IntegerSums<D, Rows, Vectors> block;
  ptrdiff_t span = 0;
  ptrdiff_t place = 0;
  const auto add_span = [&](bool first) HWY_ATTR {
    const auto next = [&](int p) { return ahead + p * tile.ahead.panel_stride; };
    if constexpr (Rows == 1) {
      // No other tile shares the prefetching, so its length is known.
      unrolled<divide_up(Reader::kSpanBytes, 64)>(
          [&](int i) { prefetch<Vectors>([&](int p) { return next(p) + 64 * i; }, 1); });
    } else {
      prefetch<Vectors>(next, tile.ahead_step);
    }
    ahead += tile.ahead_step;
    unrolled<4>([&](int step) HWY_ATTR {
      block.add([&](int r) { return rows[r] + place + 4 * step; },
                [&](int v) HWY_ATTR { return reader(span, step, v); }, first && step == 0);
    });
    span = opaque(span + 1);
    place = opaque(place + kSpanInputs);
  };
  for (; span * kSpanInputs < tile.codes.inputs; ++scales, place += sizeof(RunEnd)) {
    const ptrdiff_t end = place + tile.run;
    if constexpr (D == Dot::Words) {
      add_span(true);
    } else {
      block.each([](Ints& sum, int, int) HWY_ATTR { sum = hn::Zero(kInts); });
    }
#pragma GCC unroll 1
    while (place < end) add_span(false);  // NOLINT(bugprone-infinite-loop): add_span() moves `place`

    float* totals = opaque(tile.sums);
    unrolled<Rows>([&](int r) HWY_ATTR {
      const auto* operand = reinterpret_cast<const RunEnd*>(rows[r] + place);
      const Floats code_sum = hn::Set(kFloats, operand->sum);
      const Floats scale = hn::Set(kFloats, operand->scale);
      unrolled<Vectors>([&](int v) HWY_ATTR {
        const Floats exact = hn::ConvertTo(kFloats, block.whole(block.sums[r][v]));
        const Floats offsets = hn::Mul(code_sum, hn::Load(kFloats, scales->offsets + v * kLanes));
        const Floats product = hn::MulAdd(exact, hn::Load(kFloats, scales->scales + v * kLanes), offsets);
        hn::StoreU(hn::MulAdd(product, scale, hn::LoadU(kFloats, totals + v * kLanes)), kFloats, totals + v * kLanes);
      });
      totals += tile.sums_stride;
    });
  }
}

inline constexpr int kWidenedBytes = coded::Block::plane_bytes(8, coded::kBlockInputs);

// Writes the block as a plane of 8 bits, for many rows to share the work of unpacking it.
template <class Reader>
HWY_NOINLINE HWY_FLATTEN BlockRow widen_codes(const BlockRow codes, std::byte* to) {
  const Reader reader(codes);
  for (ptrdiff_t span = 0; span * kSpanInputs < codes.inputs; ++span) {
    unrolled<kBlockTileVectors>([&](int v) HWY_ATTR {
      auto* first = reinterpret_cast<int32_t*>(to + v / kPanelVectors * kWidenedBytes + span * 4 * coded::kLineBytes);
      Ints steps[4];
      unrolled<4>([&](int step) HWY_ATTR { steps[step] = reader(span, step, v); });
      unrolled<4>([&](int step) HWY_ATTR {
        hn::Store(steps[step], kInts, first + step * kPanelRows + v % kPanelVectors * kLanes);
      });
    });
  }
  return {to, kWidenedBytes, codes.inputs};
}

template <class Reader, Dot D, int MostRows>
void run_coded_tiles(CodedTile tile, int rows) {
  tile.ahead_step = divide_up<ptrdiff_t>(tile.ahead_step, divide_up(rows, MostRows));
  const ptrdiff_t share = tile.ahead_step * kBlockSpans;
  for_row_tiles<MostRows>(rows, [&]<int Rows>(int) HWY_ATTR {
    // Several rows, cut evenly, leave none by itself.
    if constexpr (Rows > 1 || MostRows == 1) coded_tile<Reader, D, Rows, kBlockTileVectors>(tile);
    tile.operands += Rows;
    tile.sums += Rows * tile.sums_stride;
    tile.ahead.first += share;
  });
}

// One row has registers to read from more panels at once.
inline constexpr int kSoloVectors = 4;
// A few rows unpack codes as they go, in tiles of half as many. More share a widened copy.
inline constexpr int kMostUnpackingRows = 8;

// The routines for one kind of code.
struct CodedTiles {
  void (*solo)(const CodedTile& tile);
  void (*few)(CodedTile tile, int rows);
  BlockRow (*widen)(BlockRow codes, std::byte* to);  // null for whole bytes
  void (*many)(CodedTile tile, int rows);
};

template <bool Vnni, int Bits, bool Table = false>
inline constexpr CodedTiles kCodedTiles = [] {
  using Reader = CodeReader<Bits, Table>;
  constexpr Dot kDot = kDotFor<Vnni, Reader::kSmall>;
  constexpr bool kPortable = kDot == Dot::Portable;
  CodedTiles tiles{.solo = coded_tile<Reader, kDot, 1, kSoloVectors>,
                   .many = run_coded_tiles < CodeReader<8>,
                   kDot,
                   kPortable ? 1 : kTileRows > };
  tiles.few = tiles.many;
  if constexpr (Bits < 8) {
    tiles.few = run_coded_tiles < Reader, kDot, kPortable ? 1 : kMostUnpackingRows / 2 > ;
    tiles.widen = widen_codes<Reader>;
  }
  return tiles;
}();

inline void multiply_by_tiles(const Product& product, const CodedTiles& tiles) {
  const Coding& coding = product.weights.shape.format.coding;
  const coded::Block shape(coding);
  const int run = coded::run_inputs(coding);
  const size_t operand_bytes = coded::kBlockInputs / run * (run + sizeof(RunEnd));
  const int rows = static_cast<int>(product.operands.size());
  const int vectors = rows == 1 ? kSoloVectors : kBlockTileVectors;
  BlockScales scales;
  alignas(64) std::byte widened[kBlockTileVectors / kPanelVectors * kWidenedBytes];

  for_blocks(product, vectors * kLanes, [&](const BlockRow& block, int input, int column, ptrdiff_t ahead) HWY_ATTR {
    scales.read(coding, block, vectors, run);
    CodedTile tile{.codes = {block.first + shape.codes, block.panel_stride, block.inputs},
                   .scales = &scales,
                   .run = run,
                   .operands = product.operands.data(),
                   .operand_offset = input / coded::kBlockInputs * operand_bytes,
                   .sums = product.sums + column,
                   .sums_stride = static_cast<size_t>(product.columns),
                   .ahead = {block.first + ahead + shape.codes, block.panel_stride},
                   .ahead_step = coded::Block::plane_bytes(coding.bits, kSpanInputs)};
    if (rows == 1) return tiles.solo(tile);
    if (rows <= kMostUnpackingRows) return tiles.few(tile, rows);
    if (tiles.widen != nullptr) tile.codes = tiles.widen(tile.codes, widened);
    tiles.many(tile, rows);
  });
}

template <bool Vnni>
const CodedTiles& tiles_for(const Coding& coding) {
  if (coding.levels == Coding::Levels::Iq4) return kCodedTiles<Vnni, 4, true>;
  if (coding.bits == 2) return kCodedTiles<Vnni, 2>;
  if (coding.bits == 3) return kCodedTiles<Vnni, 3>;
  if (coding.bits == 4) return kCodedTiles<Vnni, 4>;
  if (coding.bits == 5) return kCodedTiles<Vnni, 5>;
  return coding.bits == 6 ? kCodedTiles<Vnni, 6> : kCodedTiles<Vnni, 8>;
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
