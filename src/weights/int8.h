#pragma once

#include <span>

// What the Int8 layout and 8-bit activations mean, for the packer and for every backend.
//
// A weight row and an activation row are both padded with zeros and rotated, group by group, by the same orthogonal
// matrix. That leaves their product alone but spreads each outlier over its group, so that one scale can serve a whole
// weight row and one a long group of activations. The inner loop is then a plain integer product.
namespace minke::int8 {

inline constexpr int kRotatedBlock = 64;
inline constexpr int kActivationGroup = 128;
inline constexpr float kLargestCode = 127;
inline constexpr float kHalfRoot = 0.70710678F;

// CPUs without VNNI are fastest if they sum in 16 bits. A run of inputs then makes two such sums, or strands: one of
// the inputs 4k and 4k + 1, and one of the rest. As vectors, a strand of weight codes and one of activation codes are
// kept so short that, by Cauchy and Schwarz, their product always fits.
inline constexpr int kRun = 32;
inline constexpr float kLongestWeightStrand = 202;
inline constexpr float kLongestActivationStrand = 162;
static_assert(kLongestWeightStrand * kLongestActivationStrand < 0x1p15F);

// What a strand's length counts for beside a single magnitude. Rounding 16 codes can lengthen it by 2.
constexpr float strand_weight(float longest) { return kLargestCode / (longest - 2.01F); }

// Numbers below this become zero, so that the squares of the rest do not underflow.
inline constexpr float kSmallestReach = 1e-15F;

// Multiplies each block by the normalised Hadamard matrix, which is its own inverse.
void rotate(std::span<float> blocks);
// The same with a matrix of a whole group's size, except for a block that is left over at the end.
void rotate_row(std::span<float> row);

// Each replaces the values by their codes, whole numbers within kLargestCode, and returns the scale that undoes this.
// The scale is not finite if a value is not.
float to_weight_codes(std::span<float> row);
// Here the sum of each pair of neighbours is within kLargestCode too, which costs under half a bit. In return a pair's
// product with any two weight bytes fits 16 bits. This is all that activations for a Coded weight need.
float to_paired_codes(std::span<float> group);
// Bounds both pairs and strands.
float to_activation_codes(std::span<float> group);

}  // namespace minke::int8
