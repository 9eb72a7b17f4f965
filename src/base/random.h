#pragma once

#include <cstdint>

namespace minke {

// The `index`-th number of the SplitMix64 stream that `seed` names. There is no state, so order cannot matter.
constexpr uint64_t random_bits(uint64_t seed, uint64_t index) {
  const auto mix = [](uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  };
  return mix(mix(seed) + (index + 1) * 0x9e3779b97f4a7c15);
}

// In [0, 1).
constexpr double random_fraction(uint64_t seed, uint64_t index) {
  return static_cast<double>(random_bits(seed, index) >> 11) * 0x1p-53;
}

}  // namespace minke
