// Compiled once for each instruction set, by kernels.cpp.
#if defined(MINKE_OPERANDS_TOGGLE) == defined(HWY_TARGET_TOGGLE)
#ifdef MINKE_OPERANDS_TOGGLE
#undef MINKE_OPERANDS_TOGGLE
#else
#define MINKE_OPERANDS_TOGGLE
#endif

#include <algorithm>
#include <bit>

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace minke::cpu::HWY_NAMESPACE {

inline void prepare_floats(std::span<const float> row, std::byte* operand) {
  auto* floats = reinterpret_cast<float*>(operand);
  std::fill(std::ranges::copy(row, floats).out, floats + round_up(row.size(), padded_inputs(Layout::BF16)), 0.0F);
}

// int8::rotate() on one block, which is zero past `count`.
HWY_INLINE void rotate_block(const float* from, size_t count, Floats* block) {
  constexpr int kVectors = int8::kRotatedBlock / kLanes;
  static_assert(int8::kRotatedBlock == 8 * 8);
  for (size_t v = 0; v < kVectors; ++v) {
    const size_t first = std::min(v * kLanes, count);
    Floats x = hn::Mul(load(from + first, std::min<size_t>(kLanes, count - first)), hn::Set(kFloats, 1.0F / 8));
#pragma GCC unroll 4
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const auto lane = hn::Iota(kInts, 0);
      const auto partner = hn::IndicesFromVec(kFloats, hn::Xor(lane, hn::Set(kInts, distance)));
      const auto upper = hn::RebindMask(kFloats, hn::TestBit(lane, hn::Set(kInts, distance)));
      const Floats signs = hn::IfThenElse(upper, hn::Set(kFloats, -1), hn::Set(kFloats, 1));
      x = hn::MulAdd(x, signs, hn::TableLookupLanes(x, partner));
    }
    block[v] = x;
  }
#pragma GCC unroll 4
  for (int distance = 1; distance < kVectors; distance *= 2) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      if ((v & distance) != 0) continue;
      const Floats difference = hn::Sub(block[v], block[v + distance]);
      block[v] = hn::Add(block[v], block[v + distance]);
      block[v + distance] = difference;
    }
  }
}

// int8::to_activation_codes()
HWY_INLINE void quantise_group(std::span<const Floats> values, Int8Group& group) {
  // As integers, magnitudes keep their order and NaN is the largest, so it reaches the scale.
  auto bits = hn::Zero(kInts);
  for (const Floats& x : values) {
    const Floats pair_sums = hn::Add(x, hn::Reverse2(kFloats, x));
    bits = hn::Max(bits, hn::Max(hn::BitCast(kInts, hn::Abs(x)), hn::BitCast(kInts, hn::Abs(pair_sums))));
  }
  const auto largest = std::bit_cast<float>(hn::ReduceMax(kInts, bits));
  const Floats inverse = hn::Set(kFloats, int8::kLargestCode / std::max(largest, 1e-30F));

  const hn::Rebind<int8_t, FloatTag> code_tag;
  auto sum = hn::Zero(kInts);
  for (size_t v = 0; v < values.size(); ++v) {
    const auto codes = hn::NearestInt(hn::Mul(values[v], inverse));
    sum = hn::Add(sum, codes);
    hn::StoreU(hn::DemoteTo(code_tag, codes), code_tag, &group.codes[v * kLanes]);
  }
  group.scale = largest / int8::kLargestCode;
  group.correction = static_cast<int32_t>(int64_t{-kCodeOffset} * hn::ReduceSum(kInts, sum));
}

inline void prepare_int8(std::span<const float> row, std::byte* operand) {
  auto* group = reinterpret_cast<Int8Group*>(operand);
  while (!row.empty()) {
    Floats rotated[int8::kActivationGroup / kLanes];
    size_t filled = 0;
    for (; filled < std::size(rotated) && !row.empty(); filled += int8::kRotatedBlock / kLanes) {
      const size_t count = std::min<size_t>(row.size(), int8::kRotatedBlock);
      rotate_block(row.data(), count, rotated + filled);
      row = row.subspan(count);
    }
    quantise_group({rotated, filled}, *group++);
  }
}

}  // namespace minke::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
