// Compiled once for each instruction set, by kernels.cpp and coded.cpp.
#if defined(MINKE_BLOCKS_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_BLOCKS_TOGGLE
#undef MINKE_BLOCKS_TOGGLE
#else
#define MINKE_BLOCKS_TOGGLE
#endif

#include <algorithm>
#include <bit>

#include "backends/cpu/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

// Products with Coded weights go a block at a time, and their tiles span whole panels.
inline constexpr int kPanelVectors = kPanelRows / kLanes;
inline constexpr int kBlockTileVectors = std::max(kTileVectors, kPanelVectors);

// The same block of some neighbouring panels.
struct BlockRow {
  const std::byte* first;
  ptrdiff_t panel_stride;
  int inputs;

  // For the `vector`th vector of columns, in lists that give each column `lane_bytes`.
  HWY_INLINE const std::byte* at(ptrdiff_t offset, int vector, int lane_bytes) const {
    return first + vector / kPanelVectors * panel_stride + vector % kPanelVectors * kLanes * lane_bytes + offset;
  }
};

// Reads a block's scales and offsets as floats.
template <Coding::Scales S>
class ScaleReader {
 public:
  HWY_INLINE ScaleReader(const Coding& coding, const coded::Block& shape, const BlockRow& block, int vector)
      : scales_(block.at(shape.scales, vector, kLaneBytes)), offsets_(block.at(shape.offsets, vector, kLaneBytes)) {
    if constexpr (kLaneBytes == 1) {
      scale_factor_ = widened<hwy::float16_t>(block.at(0, vector, 2));
      offset_factor_ = widened<hwy::float16_t>(block.at(coding.offsets ? coded::Block::kFactorBytes : 0, vector, 2));
    }
  }

  HWY_INLINE Floats scale(int group) const { return read(scales_, group, scale_factor_, false); }
  HWY_INLINE Floats offset(int group) const { return read(offsets_, group, offset_factor_, true); }

 private:
  using enum Coding::Scales;
  static constexpr int kLaneBytes = S == F32 ? 4 : S == F16 || S == BF16 ? 2 : 1;

  template <class T, class Tag = FloatTag>
  static HWY_INLINE hn::Vec<Tag> widened(const std::byte* from) {
    return hn::PromoteTo(Tag(), hn::LoadU(hn::Rebind<T, FloatTag>(), reinterpret_cast<const T*>(from)));
  }

  static HWY_INLINE Floats read(const std::byte* list, int group, Floats factor, bool upper) {
    list += group * kPanelRows * kLaneBytes;
    if constexpr (S == F32) return hn::LoadU(kFloats, reinterpret_cast<const float*>(list));
    if constexpr (S == F16) return widened<hwy::float16_t>(list);
    if constexpr (S == BF16) return widened<hwy::bfloat16_t>(list);
    Ints whole = widened<int8_t, hn::RebindToSigned<FloatTag>>(list);
    if constexpr (S == Nibbles) whole = hn::And(upper ? hn::ShiftRight<4>(whole) : whole, hn::Set(kInts, 15));
    return hn::Mul(hn::ConvertTo(kFloats, whole), factor);
  }

  const std::byte* scales_;
  const std::byte* offsets_;
  Floats scale_factor_ = hn::Zero(kFloats);
  Floats offset_factor_ = hn::Zero(kFloats);
};

// In each run of a block, a column's weights are scale * code + offset, whatever the coding.
struct BlockScales {
  struct Run {
    alignas(64) float scales[kStripRows];
    float offsets[kStripRows];
  };
  Run runs[coded::kMostGroups];

  // `run` divides the coding's group.
  HWY_NOINLINE void read(const Coding& coding, const BlockRow& block, int vectors, int run) {
    using enum Coding::Scales;
    if (coding.scales == F32) read_as<F32>(coding, block, vectors, run);
    if (coding.scales == F16) read_as<F16>(coding, block, vectors, run);
    if (coding.scales == BF16) read_as<BF16>(coding, block, vectors, run);
    if (coding.scales == Bytes) read_as<Bytes>(coding, block, vectors, run);
    if (coding.scales == Nibbles) read_as<Nibbles>(coding, block, vectors, run);
  }

 private:
  template <Coding::Scales S>
  HWY_INLINE void read_as(const Coding coding, const BlockRow block, int vectors, int run) {
    const coded::Block shape(coding);
    // Levels from a table are read with an offset, and FP8 codes as 1/256 of their value.
    const Floats zero = hn::Set(kFloats, coding.levels == Coding::Levels::Iq4 ? kCodeOffset : coding.zero);
    const bool fp8 = coding.levels == Coding::Levels::E4m3;
    const int count = (block.inputs + run - 1) >> std::countr_zero<unsigned>(run);
    const int to_group = std::countr_zero<unsigned>(coding.group) - std::countr_zero<unsigned>(run);
    for (int v = 0; v < vectors; ++v) {
      const ScaleReader<S> reader(coding, shape, block, v);
      for (int i = 0; i < count; ++i) {
        const Floats scale = reader.scale(i >> to_group);
        const Floats offset = coding.offsets ? reader.offset(i >> to_group) : hn::Zero(kFloats);
        hn::Store(fp8 ? hn::Mul(scale, hn::Set(kFloats, 256)) : scale, kFloats, runs[i].scales + v * kLanes);
        hn::Store(hn::NegMulAdd(scale, zero, offset), kFloats, runs[i].offsets + v * kLanes);
      }
    }
  }
};

// Calls body(block, first input, first column, ahead) for each block of each `width` columns. What will be needed next
// lies `ahead` bytes past each panel's block: this prefetches its scales, and `body` its codes.
HWY_INLINE void for_blocks(const Product& product, int width, auto body) {
  // Up to here the operands stay in the cache while whole panels stream past. More rows go along the panels together.
  constexpr size_t kMostStreamedRows = 16;
  const bool streamed = product.operands.size() <= kMostStreamedRows;
  const int inputs = product.weights.shape.padded_columns();
  const auto panel_bytes = static_cast<ptrdiff_t>(product.weights.shape.panel_bytes());
  const coded::Block shape(product.weights.shape.format.coding);
  const std::byte* const first = product.weights.panel_of(product.first_column);
  const auto offset_of = [&](int column, int input) {
    return column / kPanelRows * panel_bytes + input / coded::kBlockInputs * shape.bytes();
  };

  std::fill_n(product.sums, product.operands.size() * product.columns, 0.0F);
  for (int column = 0, input = 0; column < product.columns && input < inputs;) {
    const bool down = streamed ? input + coded::kBlockInputs < inputs : column + width >= product.columns;
    const int next_column = !down ? column + width : streamed ? column : 0;
    const int next_input = down ? input + coded::kBlockInputs : streamed ? 0 : input;
    const ptrdiff_t here = offset_of(column, input);
    const ptrdiff_t ahead = offset_of(next_column, next_input) - here;
    for (int p = 0; p * kPanelRows < width; ++p) {
      prefetch<1>([&](int) { return first + here + p * panel_bytes + ahead; }, shape.codes);
    }
    body(BlockRow{first + here, panel_bytes, std::min(coded::kBlockInputs, inputs - input)}, input, column, ahead);
    column = next_column;
    input = next_input;
  }
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
