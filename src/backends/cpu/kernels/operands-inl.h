// Compiled once for each instruction set, by kernels.cpp.
#if defined(MINKE_OPERANDS_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_OPERANDS_TOGGLE
#undef MINKE_OPERANDS_TOGGLE
#else
#define MINKE_OPERANDS_TOGGLE
#endif

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

inline constexpr int kBlockVectors = int8::kRotatedBlock / kLanes;

inline void prepare_floats(std::span<const float> row, std::byte* operand) {
  auto* floats = reinterpret_cast<float*>(operand);
  std::fill(std::ranges::copy(row, floats).out, floats + round_up(row.size(), padded_inputs(Layout::Coded)), 0.0F);
}

// Each lane takes the value of the one whose index differs in this bit.
template <class V>
HWY_INLINE V partners(V x, int distance) {
  const auto index = hn::Xor(hn::Iota(kInts, 0), hn::Set(kInts, distance));
  return hn::TableLookupLanes(x, hn::IndicesFromVec(hn::DFromV<V>(), index));
}

// int8::rotate() on one block.
HWY_INLINE void rotate_block(Floats* block) {
  static_assert(int8::kRotatedBlock == 8 * 8);
  for (int v = 0; v < kBlockVectors; ++v) {
    Floats x = hn::Mul(block[v], hn::Set(kFloats, 1.0F / 8));
#pragma GCC unroll 4
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const auto upper = hn::RebindMask(kFloats, hn::TestBit(hn::Iota(kInts, 0), hn::Set(kInts, distance)));
      x = hn::MulAdd(x, hn::IfThenElse(upper, hn::Set(kFloats, -1), hn::Set(kFloats, 1)), partners(x, distance));
    }
    block[v] = x;
  }
#pragma GCC unroll 4
  for (int distance = 1; distance < kBlockVectors; distance *= 2) {
#pragma GCC unroll 16
    for (int v = 0; v < kBlockVectors; ++v) {
      if ((v & distance) != 0) continue;
      const Floats difference = hn::Sub(block[v], block[v + distance]);
      block[v] = hn::Add(block[v], block[v + distance]);
      block[v + distance] = difference;
    }
  }
}

// Takes a block from the front of `row`, with zeros past its end.
template <bool Rotated>
HWY_INLINE void take_block(std::span<const float>& row, Floats* block) {
  const size_t count = std::min<size_t>(row.size(), int8::kRotatedBlock);
  for (size_t v = 0; v < kBlockVectors; ++v) {
    const size_t first = std::min(v * kLanes, count);
    block[v] = load(row.data() + first, std::min<size_t>(kLanes, count - first));
  }
  row = row.subspan(count);
  if constexpr (Rotated) rotate_block(block);
}

// Likewise one block or two, as int8::rotate_row() turns them. Returns how many vectors that is.
template <bool Rotated>
HWY_INLINE size_t take_group(std::span<const float>& row, Floats (&group)[2 * kBlockVectors]) {
  size_t filled = 0;
  for (; filled < std::size(group) && !row.empty(); filled += kBlockVectors) take_block<Rotated>(row, group + filled);
  if (!Rotated || filled < std::size(group)) return filled;
  for (int v = 0; v < kBlockVectors; ++v) {
    const Floats difference = hn::Sub(group[v], group[v + kBlockVectors]);
    group[v] = hn::Mul(hn::Add(group[v], group[v + kBlockVectors]), hn::Set(kFloats, int8::kHalfRoot));
    group[v + kBlockVectors] = hn::Mul(difference, hn::Set(kFloats, int8::kHalfRoot));
  }
  return filled;
}

// As integers, magnitudes keep their order and NaN is the largest, so it reaches the scale.
HWY_INLINE Ints magnitude_bits(Floats x) { return hn::BitCast(kInts, hn::Abs(x)); }

HWY_INLINE Ints largest_pair_bits(std::span<const Floats> values) {
  Ints bits = hn::Zero(kInts);
  for (const Floats& x : values) {
    bits = hn::Max(bits, hn::Max(magnitude_bits(x), magnitude_bits(hn::Add(x, hn::Reverse2(kFloats, x)))));
  }
  return bits;
}

// Each lane becomes the sum of term(v) over its strand, in the order that weights/int8.cpp takes.
HWY_INLINE auto strand_sums(auto term) {
  constexpr int kVectors = int8::kRun / kLanes;
  decltype(term(0)) sums[kVectors];
  unrolled<kVectors>([&](int v) HWY_ATTR { sums[v] = term(v); });
#pragma GCC unroll 4
  for (int half = kVectors / 2; half > 0; half /= 2) {
    for (int v = 0; v < half; ++v) sums[v] = hn::Add(sums[v], sums[v + half]);
  }
#pragma GCC unroll 4
  for (int distance = kLanes / 2; distance >= 4; distance /= 2) sums[0] = hn::Add(sums[0], partners(sums[0], distance));
  return hn::Add(sums[0], hn::Reverse2(hn::DFromV<decltype(term(0))>(), sums[0]));
}

// Turns numbers into codes, given the magnitude that the largest code stands for.
class Coder {
 public:
  HWY_INLINE explicit Coder(Ints reach_bits) {
    const Floats reach = hn::BitCast(kFloats, hn::MaxOfLanes(kInts, reach_bits));
    const Floats largest = hn::Set(kFloats, int8::kLargestCode);
    inverse_ = hn::Div(largest, hn::Max(reach, hn::Set(kFloats, int8::kSmallestReach)));
    scale_ = hn::GetLane(reach) / int8::kLargestCode;
  }

  float scale() const { return scale_; }

  HWY_INLINE Ints store(Floats values, int8_t* to) const {
    const hn::Rebind<int8_t, FloatTag> bytes;
    const Ints codes = hn::NearestInt(hn::Mul(values, inverse_));
    hn::StoreU(hn::DemoteTo(bytes, codes), bytes, to);
    return codes;
  }

 private:
  Floats inverse_;
  float scale_;
};

// int8::to_activation_codes()
HWY_INLINE void quantise_group(std::span<const Floats> values, Int8Group& group) {
  constexpr size_t kRunVectors = int8::kRun / kLanes;
  Ints longest = hn::Zero(kInts);
  for (size_t first = 0; first < values.size(); first += kRunVectors) {
    const auto square = [&](int v) HWY_ATTR { return hn::Mul(values[first + v], values[first + v]); };
    longest = hn::Max(longest, magnitude_bits(strand_sums(square)));
  }
  const Floats weight = hn::Set(kFloats, int8::strand_weight(int8::kLongestActivationStrand));
  const Ints strands = magnitude_bits(hn::Mul(hn::Sqrt(hn::BitCast(kFloats, longest)), weight));
  const Coder coder(hn::Max(largest_pair_bits(values), strands));

  uint32_t correction = 0;
  for (size_t first = 0; first < values.size(); first += kRunVectors) {
    Int8Group::Run& run = group.runs[first / kRunVectors];
    const Ints sums =
        strand_sums([&](int v) HWY_ATTR { return coder.store(values[first + v], &run.codes[v * kLanes]); });
    unrolled<2>([&](int strand) HWY_ATTR {
      const uint32_t part = static_cast<uint32_t>(hn::ExtractLane(sums, 2 * strand)) * -kCodeOffset;
      run.corrections[strand] = part;
      correction += part;
    });
  }
  group.scale = coder.scale();
  group.correction = static_cast<int32_t>(correction);
}

inline void prepare_int8(std::span<const float> row, std::byte* operand) {
  auto* group = reinterpret_cast<Int8Group*>(operand);
  while (!row.empty()) {
    Floats rotated[2 * kBlockVectors];
    quantise_group({rotated, take_group<true>(row, rotated)}, *group++);
  }
}

// int8::to_paired_codes() on each run.
template <int Run, bool Rotated>
void prepare_runs(std::span<const float> row, std::byte* operand) {
  constexpr int kRunVectors = Run / kLanes;
  while (!row.empty()) {
    Floats group[2 * kBlockVectors];
    const size_t filled = take_group<Rotated>(row, group);
    for (size_t first = 0; first < filled; first += kRunVectors, operand += Run + sizeof(RunEnd)) {
      const Coder coder(largest_pair_bits({group + first, kRunVectors}));
      Ints sum = hn::Zero(kInts);
      for (int v = 0; v < kRunVectors; ++v) {
        sum = hn::Add(sum, coder.store(group[first + v], reinterpret_cast<int8_t*>(operand) + v * kLanes));
      }
      const RunEnd end{coder.scale(), static_cast<float>(hn::ReduceSum(kInts, sum))};
      std::memcpy(operand + Run, &end, sizeof(end));
    }
  }
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
