#include "checkpoint/gguf/types.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/half.h"

namespace minke::gguf {
namespace {

using Bytes = uint8_t __attribute__((vector_size(16)));

template <class T = Bytes>
T load(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

float load_half(const uint8_t* from) { return from_f16(load<uint16_t>(from)); }

int nibble(uint8_t byte, int which) { return byte >> (4 * which) & 15; }

// One block's share of a CodedRows.
struct Block {
  uint8_t* codes;
  float* scales;
  float* offsets;
  float* factor;  // of the scales
  float* offset_factor;

  void set_codes(int first, Bytes sixteen) const { std::memcpy(codes + first, &sixteen, sizeof sixteen); }

  // The low nibbles, then the high ones.
  void set_nibbles(int first, Bytes packed) const {
    set_codes(first, packed & 15);
    set_codes(first + 16, packed >> 4);
  }
};

// Bit i of two bytes becomes bit 4 of lane i.
Bytes fifth_bits(const uint8_t* bits) {
  using Halves = uint64_t __attribute__((vector_size(16)));
  constexpr uint64_t kEveryByte = 0x0101010101010101;
  constexpr Bytes kOwnBit{1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const auto repeated = std::bit_cast<Bytes>(Halves{bits[0] * kEveryByte, bits[1] * kEveryByte});
  return std::bit_cast<Bytes>((repeated & kOwnBit) != 0) & 16;
}

// Codes 16 * group onwards of a K block, from two bits of each of 64 bytes.
Bytes bit_pairs(const uint8_t* packed, int group) {
  return load(packed + group / 8 * 32 + group % 2 * 16) >> (group / 2 % 4 * 2) & 3;
}

// The same from one bit of each of 32 bytes.
Bytes single_bits(const uint8_t* packed, int group) { return load(packed + group % 2 * 16) >> (group / 2) & 1; }

// Unrolled, so that every shift is by a constant.
template <int kCount>
[[gnu::always_inline]] inline void repeat(auto action) {
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) action(i);
}

void q8_0(const uint8_t* in, const Block& out) {
  *out.scales = load_half(in);
  repeat<2>([&](int half) { out.set_codes(16 * half, load(in + 2 + 16 * half) ^ 128); });
}

// A scale, perhaps an offset, perhaps 32 fifth bits, and 32 nibbles.
template <int kBits, bool kOffset>
void small_block(const uint8_t* in, const Block& out) {
  *out.scales = load_half(in);
  if (kOffset) *out.offsets = load_half(in + 2);
  in += kOffset ? 4 : 2;
  if (kBits == 4) return out.set_nibbles(0, load(in));
  out.set_codes(0, (load(in + 4) & 15) | fifth_bits(in));
  out.set_codes(16, load(in + 4) >> 4 | fifth_bits(in + 2));
}

// 16 bytes of scales and minima, 64 of codes, two factors.
void q2_k(const uint8_t* in, const Block& out) {
  repeat<16>([&](int group) {
    out.scales[group] = nibble(in[group], 0);
    out.offsets[group] = nibble(in[group], 1);
    out.set_codes(16 * group, bit_pairs(in + 16, group));
  });
  *out.factor = load_half(in + 80);
  *out.offset_factor = -load_half(in + 82);
}

// 32 bytes of third bits, 64 of low bits, 12 of 6-bit scales, a factor.
void q3_k(const uint8_t* in, const Block& out) {
  const uint8_t* scales = in + 96;
  repeat<16>([&](int group) {
    out.set_codes(16 * group, bit_pairs(in + 32, group) | single_bits(in, group) << 2);
    out.scales[group] = nibble(scales[group % 8], group / 8) + 16 * (scales[8 + group % 4] >> (group / 4 * 2) & 3) - 32;
  });
  *out.factor = load_half(in + 108);
}

// Two factors, 12 bytes of 6-bit scales and minima, perhaps 32 of fifth bits, 128 of nibbles.
template <int kBits>
void q4_or_q5_k(const uint8_t* in, const Block& out) {
  *out.factor = load_half(in);
  *out.offset_factor = -load_half(in + 2);
  const uint8_t* packed = in + 4;
  repeat<4>([&](int i) {
    out.scales[i] = packed[i] & 63;
    out.offsets[i] = packed[4 + i] & 63;
    out.scales[4 + i] = nibble(packed[8 + i], 0) + 16 * (packed[i] >> 6);
    out.offsets[4 + i] = nibble(packed[8 + i], 1) + 16 * (packed[4 + i] >> 6);
  });
  const uint8_t* nibbles = in + (kBits == 5 ? 48 : 16);
  repeat<16>([&](int i) {
    const Bytes low = load(nibbles + i / 4 * 32 + i % 2 * 16) >> (i / 2 % 2 * 4) & 15;
    out.set_codes(16 * i, kBits == 5 ? low | single_bits(in + 16, i) << 4 : low);
  });
}

// 128 bytes of nibbles, 64 of high bits, 16 of scales, a factor.
void q6_k(const uint8_t* in, const Block& out) {
  repeat<16>([&](int group) {
    const Bytes low = load(in + group / 8 * 64 + group % 4 * 16) >> (group / 4 % 2 * 4) & 15;
    out.set_codes(16 * group, low | bit_pairs(in + 128, group) << 4);
    out.scales[group] = static_cast<int8_t>(in[192 + group]);
  });
  *out.factor = load_half(in + 208);
}

// A factor, the high bits and the nibbles of eight scales, 128 bytes of nibbles.
void iq4_xs(const uint8_t* in, const Block& out) {
  *out.factor = load_half(in);
  const int high = load<uint16_t>(in + 2);
  repeat<8>([&](int group) {
    out.scales[group] = nibble(in[4 + group / 2], group % 2) + 16 * (high >> (2 * group) & 3) - 32;
    out.set_nibbles(32 * group, load(in + 8 + 16 * group));
  });
}

template <auto kDecode, int kBytes, Coding kCoding>
constexpr Type coded(uint32_t id, std::string_view name) {
  constexpr bool kFactors = kCoding.scales != Coding::Scales::F16;
  constexpr int kNumbers = kFactors ? Coding::kBlock : kCoding.group;
  const auto decode = [](const uint8_t* in, CodedRows& out) {
    constexpr int kGroups = kNumbers / kCoding.group;
    Block block{out.codes.data(), out.scales.data(), out.offsets.data(), out.block_scales.data(),
                out.block_offsets.data()};
    for (size_t left = out.codes.size() / kNumbers; left > 0; --left, in += kBytes) {
      kDecode(in, block);
      block.codes += kNumbers;
      block.scales += kGroups;
      if (kCoding.offsets) block.offsets += kGroups;
      if (kFactors) ++block.factor;
      if (kFactors && kCoding.offsets) ++block.offset_factor;
    }
  };
  return {id, name, kNumbers, kBytes, DType::Coded, kCoding, decode};
}

constexpr auto kF16 = Coding::Scales::F16;
constexpr auto kBytes = Coding::Scales::Bytes;
constexpr auto kNibbles = Coding::Scales::Nibbles;
constexpr auto kIq4 = Coding::Levels::Iq4;

constexpr std::array kTypes{
    Type{0, "F32", 1, 4, DType::F32, {}},
    Type{1, "F16", 1, 2, DType::F16, {}},
    Type{30, "BF16", 1, 2, DType::BF16, {}},
    coded<q8_0, 34, Coding{.bits = 8, .zero = 128, .group = 32, .scales = kF16}>(8, "Q8_0"),
    coded<small_block<4, false>, 18, Coding{.bits = 4, .zero = 8, .group = 32, .scales = kF16}>(2, "Q4_0"),
    coded<small_block<4, true>, 20, Coding{.bits = 4, .group = 32, .scales = kF16, .offsets = true}>(3, "Q4_1"),
    coded<small_block<5, false>, 22, Coding{.bits = 5, .zero = 16, .group = 32, .scales = kF16}>(6, "Q5_0"),
    coded<small_block<5, true>, 24, Coding{.bits = 5, .group = 32, .scales = kF16, .offsets = true}>(7, "Q5_1"),
    coded<q2_k, 84, Coding{.bits = 2, .group = 16, .scales = kNibbles, .offsets = true}>(10, "Q2_K"),
    coded<q3_k, 110, Coding{.bits = 3, .zero = 4, .group = 16, .scales = kBytes}>(11, "Q3_K"),
    coded<q4_or_q5_k<4>, 144, Coding{.bits = 4, .group = 32, .scales = kBytes, .offsets = true}>(12, "Q4_K"),
    coded<q4_or_q5_k<5>, 176, Coding{.bits = 5, .group = 32, .scales = kBytes, .offsets = true}>(13, "Q5_K"),
    coded<q6_k, 210, Coding{.bits = 6, .zero = 32, .group = 16, .scales = kBytes}>(14, "Q6_K"),
    coded<small_block<4, false>, 18, Coding{.bits = 4, .levels = kIq4, .group = 32, .scales = kF16}>(20, "IQ4_NL"),
    coded<iq4_xs, 136, Coding{.bits = 4, .levels = kIq4, .group = 32, .scales = kBytes}>(23, "IQ4_XS"),
};

using Named = std::pair<uint32_t, std::string_view>;
constexpr auto kUnreadTypes = std::to_array<Named>({{9, "Q8_1"},
                                                    {15, "Q8_K"},
                                                    {16, "IQ2_XXS"},
                                                    {17, "IQ2_XS"},
                                                    {18, "IQ3_XXS"},
                                                    {19, "IQ1_S"},
                                                    {21, "IQ3_S"},
                                                    {22, "IQ2_S"},
                                                    {24, "I8"},
                                                    {25, "I16"},
                                                    {26, "I32"},
                                                    {27, "I64"},
                                                    {28, "F64"},
                                                    {29, "IQ1_M"},
                                                    {34, "TQ1_0"},
                                                    {35, "TQ2_0"},
                                                    {39, "MXFP4"},
                                                    {40, "NVFP4"},
                                                    {41, "Q1_0"}});

}  // namespace

const Type* find_type(uint32_t id) {
  const auto* found = std::ranges::find(kTypes, id, &Type::id);
  return found == kTypes.end() ? nullptr : found;
}

std::string type_name(uint32_t id) {
  if (const Type* type = find_type(id)) return std::string(type->name);
  const auto* found = std::ranges::find(kUnreadTypes, id, &Named::first);
  if (found != kUnreadTypes.end()) return std::string(found->second);
  return "type " + std::to_string(id) + (id >= 133 && id < 400 ? " (one of ik_llama.cpp's own)" : "");
}

std::string readable_type_names() {
  std::string names;
  for (const Type& type : kTypes) names.append(names.empty() ? "" : ", ").append(type.name);
  return names;
}

}  // namespace minke::gguf
