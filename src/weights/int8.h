#pragma once

#include <span>

// What the Int8 layout means, for the packer and for every backend.
//
// A weight row and an activation row are both padded with zeros and rotated, block by block, by the same orthogonal
// matrix. That leaves their product alone but spreads each outlier over its block, so that one scale can serve a whole
// weight row and one a long group of activations. The inner loop is then a plain integer product.
namespace minke::int8 {

inline constexpr int kRotatedBlock = 64;
inline constexpr int kActivationGroup = 128;
inline constexpr float kLargestCode = 127;

// Multiplies each block by the normalised Hadamard matrix, which is its own inverse.
void rotate(std::span<float> blocks);

// Both replace each value by its code, a whole number within kLargestCode, and return the scale that undoes this.
// The scale is not finite if a value is not.
float to_weight_codes(std::span<float> row);

// Here the sum of each pair of neighbours must fit too, which costs under half a bit. In return a pair's product with
// any two weight bytes fits 16 bits, so CPUs without VNNI can use their fastest multiply-add and still be exact.
float to_activation_codes(std::span<float> group);

}  // namespace minke::int8
