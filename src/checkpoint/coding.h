#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>
#include <vector>

namespace minke {

// How a quantised matrix holds its numbers, whatever the file format. A number is scale * level(code) + offset, where
// each `group` consecutive numbers of a row share a scale and an offset. A row's last group may be short.
struct Coding {
  enum class Levels {
    Linear,  // code - zero
    Iq4,     // kIq4Levels[code]
    E4m3,    // the code is an 8-bit float
  };
  // The narrowest type that holds every scale and offset exactly.
  enum class Scales {
    F32,
    F16,
    BF16,
    // Whole numbers, to be multiplied by float16 factors that kBlock numbers share.
    Bytes,    // scales from -128 to 127, offsets from 0 to 127
    Nibbles,  // both from 0 to 15
  };
  static constexpr int kBlock = 256;

  int bits = 8;  // 2 to 6, or 8
  Levels levels = Levels::Linear;
  int zero = 0;
  int group = 0;
  Scales scales = Scales::F32;
  bool offsets = false;

  bool has_blocks() const { return scales == Scales::Bytes || scales == Scales::Nibbles; }
  float level(uint8_t code) const;

  auto operator<=>(const Coding&) const = default;
};

inline constexpr std::array<int8_t, 16> kIq4Levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                                   1,    13,   25,  38,  53,  69,  89,  113};

// Some rows of a quantised matrix, spelt out with a byte per code and a float per scale.
struct CodedRows {
  Coding coding;
  int rows = 0;
  int columns = 0;
  std::vector<uint8_t> codes;                      // [row][column]
  std::vector<float> scales, offsets;              // [row][group]; no offsets unless the coding has them
  std::vector<float> block_scales, block_offsets;  // [row][block], likewise, if the coding has blocks

  // Sizes the lists, and leaves their contents to the caller.
  void reshape(const Coding& new_coding, int new_rows, int new_columns);

  int groups() const;  // per row
  int blocks() const;

  // With the block's factor.
  float scale(int row, int group) const;
  float offset(int row, int group) const;

  // `out` is [row][column].
  void dequantise(std::span<float> out) const;
};

}  // namespace minke
