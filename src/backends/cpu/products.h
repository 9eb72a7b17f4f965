#pragma once

#include <array>
#include <optional>
#include <span>

#include "backends/cpu/machine.h"

namespace minke::cpu {

// Rows of activations, in the form that the kernels multiply by one weight.
class Operands {
 public:
  Operands(const Machine& machine, Carver& scratch, WeightId weight, size_t rows);

  // Sets a row from `first_column` on, which is a multiple of int8::kActivationGroup.
  void set(int row, std::span<const float> values, int first_column = 0) const;
  // Sets rows 0 to `count` from that many of the value's.
  void set_all(const Value& in, int first_row, int count) const;

  const std::byte* operator[](int row) const { return data_ + row * stride_; }
  const ProductKernel& kernel() const { return kernel_; }

 private:
  size_t offset(int column) const;

  const Machine& machine_;
  const ProductKernel& kernel_;
  size_t stride_;
  std::byte* data_;
};

// The input of a gate and an up projection, which is prepared once unless their formats call for two forms.
class GatedOperands {
 public:
  GatedOperands(const Machine& machine, Carver& scratch, const op::GatedWeights& weights, size_t rows);

  void set_all(const Value& in, int count) const;

  const Operands& gate() const { return gate_; }
  const Operands& up() const { return up_ ? *up_ : gate_; }

 private:
  Operands gate_;
  std::optional<Operands> up_;
};

// Consecutive rows that go through the same matrix of a weight.
struct RowBlock {
  static constexpr int kMostRows = Product::kMostRows;

  int matrix = 0;
  int first = 0;
  int count = 0;
};

// A list of blocks, in memory set aside for it.
class RowBlocks {
 public:
  RowBlocks(Carver& scratch, size_t rows, size_t matrices)
      : blocks_(scratch.take<RowBlock>(rows / RowBlock::kMostRows + matrices)) {}

  void clear() { count_ = 0; }
  void add(int matrix, int first, int rows);

  int size() const { return count_; }
  const RowBlock& operator[](int index) const { return blocks_[index]; }

 private:
  RowBlock* blocks_;
  int count_ = 0;
};

// Spreads products over the threads, as tasks of one row block by a few columns.
class Multiplier {
 public:
  Multiplier(const Machine& machine, Carver& scratch)
      : machine_(machine), sums_(scratch.take_per_thread<float>(machine.threads, 2 * kTaskSums)) {}

  // Hands the product over in pieces, as sink(row, first column, sums).
  void linear(WeightId weight, const RowBlocks& blocks, const Operands& operands, const auto& sink) const {
    const int outputs = machine_.program.weights[weight].rows;
    // Narrow tasks when there would be too few to even out the threads.
    const bool plenty = blocks.size() * outputs >= 16 * kTaskColumns * machine_.threads;
    for_tasks(weight, plenty ? kTaskColumns : kStripRows, blocks, [&](const Task& task, float* sums) {
      multiply(weight, task, operands, nullptr, sums);
      for (int i = 0; i < task.block.count; ++i) {
        sink(task.block.first + i, task.first_column, std::span<const float>(sums + i * task.stride(), task.columns));
      }
    });
  }

  // hidden[row] = silu(gate x) * up x, where x is operands[sources[row]], or operands[row] without `sources`.
  void gated(const op::GatedWeights& weights, const RowBlocks& blocks, const GatedOperands& operands,
             const int* sources, const Operands& hidden) const;

 private:
  static constexpr int kTaskColumns = WeightStore::kSliceRows;
  static constexpr int kTaskSums = RowBlock::kMostRows * kTaskColumns;

  struct Task {
    RowBlock block;
    int first_column;
    int columns;

    int stride() const { return round_up(columns, kStripRows); }
  };

  // Numbers the tasks so that each goes to the team that owns its slice.
  void for_tasks(WeightId weight, int columns, const RowBlocks& blocks, const auto& body) const {
    const Weight& shape = machine_.program.weights[weight];
    const int teams = machine_.weights.teams();
    const int per_slice = kTaskColumns / columns;
    const int per_team = divide_up(WeightStore::slices_per_matrix(shape), teams) * per_slice;
    machine_.parallel(blocks.size() * per_team * teams, [&](int task, int thread) {
      const RowBlock& block = blocks[task / teams / per_team];
      const int nth = task / teams % per_team;
      const int slice = machine_.weights.owned_slice(weight, block.matrix, task % teams, nth / per_slice);
      const int first = slice * kTaskColumns + nth % per_slice * columns;
      if (first < shape.rows) body(Task{block, first, std::min(columns, shape.rows - first)}, sums_[thread]);
    });
  }

  void multiply(WeightId weight, const Task& task, const Operands& operands, const int* sources, float* sums) const;

  const Machine& machine_;
  PerThread<float> sums_;
};

}  // namespace minke::cpu
