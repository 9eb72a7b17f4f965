#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "weights/packed.h"

namespace minke::cpu {

// sums[row][column] = operands[row] . weights[first_column + column]
struct Product {
  // Enough rows that fetching weights costs little, and few enough that their operands stay in the cache.
  static constexpr int kMostRows = 128;

  PackedMatrix weights;
  int first_column = 0;  // this and `columns` are multiples of kStripRows
  int columns = 0;
  std::span<const std::byte* const> operands;
  float* sums = nullptr;
};

// One way to multiply. An operand is a row of activations in the form that multiply() reads.
struct ProductKernel {
  size_t group_bytes;  // of an operand, for each int8::kActivationGroup inputs
  // Pads the row as the weights are padded.
  void (*prepare)(std::span<const float> row, std::byte* operand);
  void (*multiply)(const Product& product);
};

// An operand for int8 weights is a series of these.
struct Int8Group {
  struct Run {
    std::array<int8_t, int8::kRun> codes;
    std::array<uint16_t, 2> corrections;  // each strand's part of `correction`, wrapped
  };

  std::array<Run, int8::kActivationGroup / int8::kRun> runs;
  float scale;
  int32_t correction;  // cancels the offset of the weights' codes
};

// An operand for other integer weights is a series of runs (coded::run_inputs), each its codes and then this.
struct RunEnd {
  float scale;
  float sum;  // of the codes
};

// The last step of an int8 product. Inlined, so that it is vectorised for the caller's instruction set.
[[gnu::always_inline]] inline void apply_weight_scales(const Product& product) {
  const float* scales = product.weights.scales() + product.first_column;
  for (size_t row = 0; row < product.operands.size(); ++row) {
    float* sums = product.sums + row * product.columns;
    for (int column = 0; column < product.columns; ++column) sums[column] *= scales[column];
  }
}

}  // namespace minke::cpu
