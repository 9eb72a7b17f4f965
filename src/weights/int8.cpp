#include "weights/int8.h"

#include <algorithm>
#include <bit>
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

float to_codes(std::span<float> values, int32_t largest_bits) {
  const auto largest = std::bit_cast<float>(largest_bits);
  const float inverse = kLargestCode / std::max(largest, 1e-30F);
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

float to_weight_codes(std::span<float> row) { return to_codes(row, largest_magnitude_bits(row)); }

float to_activation_codes(std::span<float> group) {
  int32_t bits = largest_magnitude_bits(group);
  for (size_t i = 0; i < group.size(); i += 2) bits = std::max(bits, magnitude_bits(group[i] + group[i + 1]));
  return to_codes(group, bits);
}

}  // namespace minke::int8
