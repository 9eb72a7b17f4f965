#include "weights/int8.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace minke::int8 {
namespace {

// Two levels of butterflies at once.
template <int Stride>
void butterflies(float* block) {
  for (int start = 0; start < kRotatedBlock; start += 4 * Stride) {
    for (float* x = block + start; x < block + start + Stride; ++x) {
      const float a = x[0] + x[Stride];
      const float b = x[0] - x[Stride];
      const float c = x[2 * Stride] + x[3 * Stride];
      const float d = x[2 * Stride] - x[3 * Stride];
      x[0] = (a + c) / 2;
      x[Stride] = (b + d) / 2;
      x[2 * Stride] = (a - c) / 2;
      x[3 * Stride] = (b - d) / 2;
    }
  }
}

// As integers, magnitudes keep their order and NaN is the largest.
int32_t magnitude_bits(float value) { return std::bit_cast<int32_t>(value) & 0x7fffffff; }

int32_t largest_magnitude_bits(std::span<const float> values) {
  int32_t bits = 0;
  for (const float value : values) bits = std::max(bits, magnitude_bits(value));
  return bits;
}

int32_t largest_pair_bits(std::span<const float> values) {
  int32_t bits = largest_magnitude_bits(values);
  for (size_t i = 0; i < values.size(); i += 2) bits = std::max(bits, magnitude_bits(values[i] + values[i + 1]));
  return bits;
}

// Sums as a tree, which vectors of any width can follow to the same bits.
int32_t longest_strand_bits(std::span<const float> values, float longest) {
  static_assert(kRun == 32);
  int32_t bits = 0;
  for (const float* run = values.data(); run < values.data() + values.size(); run += kRun) {
    std::array<float, 16> squares{};
    for (int i = 0; i < 16; ++i) squares[i] = run[i] * run[i] + run[i + 16] * run[i + 16];
    for (int i = 0; i < 8; ++i) squares[i] += squares[i + 8];
    for (int i = 0; i < 4; ++i) squares[i] += squares[i + 4];
    bits = std::max({bits, magnitude_bits(squares[0] + squares[1]), magnitude_bits(squares[2] + squares[3])});
  }
  return magnitude_bits(std::sqrt(std::bit_cast<float>(bits)) * strand_weight(longest));
}

float to_codes(std::span<float> values, int32_t largest_bits) {
  const auto largest = std::bit_cast<float>(largest_bits);
  const float inverse = kLargestCode / std::max(largest, kSmallestReach);
  // Adding 1.5 * 2^23 rounds to a whole number, in a form that vectorises on any CPU.
  constexpr float kRounder = 0x1.8p23F;
  for (float& value : values) value = value * inverse + kRounder - kRounder;
  return largest / kLargestCode;
}

}  // namespace

void rotate(std::span<float> blocks) {
  static_assert(kRotatedBlock == 64);
  for (size_t start = 0; start < blocks.size(); start += kRotatedBlock) {
    butterflies<1>(&blocks[start]);
    butterflies<4>(&blocks[start]);
    butterflies<16>(&blocks[start]);
  }
}

void rotate_row(std::span<float> row) {
  static_assert(kActivationGroup == 2 * kRotatedBlock);
  rotate(row);
  for (size_t start = 0; start + kActivationGroup <= row.size(); start += kActivationGroup) {
    for (float* x = &row[start]; x < &row[start + kRotatedBlock]; ++x) {
      const float difference = x[0] - x[kRotatedBlock];
      x[0] = (x[0] + x[kRotatedBlock]) * kHalfRoot;
      x[kRotatedBlock] = difference * kHalfRoot;
    }
  }
}

float to_weight_codes(std::span<float> row) {
  return to_codes(row, std::max(largest_magnitude_bits(row), longest_strand_bits(row, kLongestWeightStrand)));
}

float to_paired_codes(std::span<float> group) { return to_codes(group, largest_pair_bits(group)); }

float to_activation_codes(std::span<float> group) {
  return to_codes(group, std::max(largest_pair_bits(group), longest_strand_bits(group, kLongestActivationStrand)));
}

}  // namespace minke::int8
