#pragma once

#include <bit>
#include <cstdint>

namespace minke {

// The two 16-bit floats, as bit patterns. Narrowing rounds to nearest even.

inline float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool nan = (bits & 0x7fffffff) > 0x7f800000;
  return nan ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline float from_f16(uint16_t bits) {
  // Moved into place, the bits are a float32 with the wrong exponent bias, subnormals included.
  const uint32_t magnitude = (bits & 0x7fffU) << 13;
  const auto finite = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
  const uint32_t special = (bits & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
  return std::bit_cast<float>(finite | special | (bits & 0x8000U) << 16);
}

// By hand, because without F16C the compiler's conversion is a slow library call.
inline uint16_t to_f16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t bits = std::bit_cast<uint32_t>(value) & 0x7fffffff;
  if (bits >= std::bit_cast<uint32_t>(0x1p16F)) return sign | (bits > 0x7f800000 ? 0x7e00 : 0x7c00);
  // The last place of a half is 2^-24, which is also a subnormal's.
  if (bits < std::bit_cast<uint32_t>(0x1p-14F))
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(bits) + 0.5F) & 0x7ff);
  return sign | (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
}

}  // namespace minke
