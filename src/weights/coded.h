#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/arithmetic.h"
#include "weights/weight.h"

// The Coded layouts: one family over bit width, group size, offset and code table.
namespace minke::coded {

inline constexpr int kBlockInputs = Coding::kBlock;
inline constexpr int kMostGroups = 16;  // in a block
inline constexpr int kLineBytes = 4 * kPanelRows;

// The coding of the layout that holds rows of `stored` exactly, if there is one. Its group is a power of two within a
// block, so longer groups repeat their scale.
std::optional<Coding> packed_form(Coding stored, int columns);

// Whether a run's products are summed in 16 bits, where that is faster.
constexpr bool has_small_codes(const Coding& coding) {
  return coding.levels == Coding::Levels::Linear && coding.bits < 8;
}

// How many inputs are summed as integers, and so share the scale of their activations. With paired activation codes
// (weights/int8.h), small codes cannot overflow 16 bits within it.
constexpr int run_inputs(const Coding& coding) {
  const int longest = coding.bits == 6 ? 16 : coding.bits == 5 ? 32 : 64;
  return coding.group < longest ? coding.group : longest;
}

// A code is cut in two, so that each part divides a byte.
constexpr int low_bits(int bits) { return bits == 8 ? 8 : bits >= 4 ? 4 : 2; }

// Where the parts of a panel's block lie, in bytes from its start. The last block may have fewer inputs.
//
//   factors   [16] float16 for the scales and then for the offsets, if the coding has blocks
//   scales    [group][16]
//   offsets   [group][16]; those that are nibbles are instead the scales' upper halves
//   codes     the plane of their low bits, then that of their high bits
//
// A plane of 8 bits is [input / 4][16][4]. In one of fewer bits, consecutive lines of that form share one line, the
// first in the lowest bits of each byte. FP8 codes are [input / 2][16][2].
struct Block {
  static constexpr int kFactorBytes = 2 * kPanelRows;

  int bits;
  int group_bytes;  // of one group's scales
  int scales;
  int offsets;
  int codes;

  explicit Block(const Coding& coding)
      : bits(coding.bits),
        group_bytes(kPanelRows * (coding.scales == Coding::Scales::F32 ? 4
                                  : coding.has_blocks()                ? 1
                                                                       : 2)),
        scales(!coding.has_blocks() ? 0 : (coding.offsets ? 2 : 1) * kFactorBytes) {
    const int list_bytes = kBlockInputs / coding.group * group_bytes;
    offsets = scales + (coding.offsets && coding.scales != Coding::Scales::Nibbles ? list_bytes : 0);
    codes = round_up(offsets + list_bytes, kLineBytes);
  }

  static constexpr int plane_bytes(int plane_bits, int inputs) { return inputs * plane_bits / 8 * kPanelRows; }
  int bytes() const { return codes + plane_bytes(bits, kBlockInputs); }
  size_t panel_bytes(int inputs) const {
    return size_t{1} * divide_up(inputs, kBlockInputs) * codes + plane_bytes(bits, inputs);
  }
};

// Moves single rows into and out of the panels of one matrix. `lane` is a row's place in its panel.
class Panels {
 public:
  Panels(const Coding& coding, int inputs) : coding_(coding), block_(coding), inputs_(inputs) {}

  // Groups past the end of the row get a scale of zero.
  void pack(std::byte* panel, int lane, const CodedRows& rows, int row) const;
  void unpack(const std::byte* panel, int lane, std::span<float> out) const;

 private:
  void pack_scales(std::byte* block, int lane, const CodedRows& rows, int row, int first_input) const;
  void pack_codes(std::byte* planes, int lane, std::span<const uint8_t> codes) const;
  uint8_t code_at(const std::byte* planes, int inputs, int lane, int input) const;
  float scale_at(const std::byte* block, int lane, int group, bool offset) const;

  Coding coding_;
  Block block_;
  int inputs_;
};

}  // namespace minke::coded
