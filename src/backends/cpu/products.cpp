#include "backends/cpu/products.h"

#include <algorithm>

namespace minke::cpu {

Operands::Operands(const Machine& machine, Carver& scratch, WeightId weight, size_t rows)
    : machine_(machine),
      kernel_(machine.kernels.product_for(machine.program.weights[weight].format)),
      // An odd number of cache lines keeps the rows of a tile in different cache sets.
      stride_(
          (divide_up(offset(round_up(machine.program.weights[weight].columns, int8::kActivationGroup)), kCacheLine) |
           1) *
          kCacheLine),
      data_(scratch.take<std::byte>(rows * stride_)) {}

size_t Operands::offset(int column) const { return column / int8::kActivationGroup * kernel_.group_bytes; }

void Operands::set(int row, std::span<const float> values, int first_column) const {
  kernel_.prepare(values, data_ + row * stride_ + offset(first_column));
}

void Operands::set_all(const Value& in, int first_row, int count) const {
  machine_.parallel_rows(count, in.width, [&](int row, int) { set(row, machine_.at(in, first_row + row)); });
}

GatedOperands::GatedOperands(const Machine& machine, Carver& scratch, const op::GatedWeights& weights, size_t rows)
    : gate_(machine, scratch, weights.gate, rows) {
  if (&machine.kernels.product_for(machine.program.weights[weights.up].format) != &gate_.kernel()) {
    up_.emplace(machine, scratch, weights.up, rows);
  }
}

void GatedOperands::set_all(const Value& in, int count) const {
  gate_.set_all(in, 0, count);
  if (up_) up_->set_all(in, 0, count);
}

void RowBlocks::add(int matrix, int first, int rows) {
  for (int blocks = divide_up(rows, RowBlock::kMostRows); blocks > 0; --blocks) {
    const int count = divide_up(rows, blocks);
    blocks_[count_++] = {matrix, first, count};
    first += count;
    rows -= count;
  }
}

void Multiplier::multiply(WeightId weight, const Task& task, const Operands& operands, const int* sources,
                          float* sums) const {
  std::array<const std::byte*, RowBlock::kMostRows> rows;
  const auto [matrix, first, count] = task.block;
  for (int i = 0; i < count; ++i) rows[i] = operands[sources != nullptr ? sources[first + i] : first + i];
  operands.kernel().multiply({.weights = machine_.weights.slice(weight, matrix, task.first_column),
                              .first_column = task.first_column % kTaskColumns,
                              .columns = task.stride(),
                              .operands = std::span(rows).first(count),
                              .sums = sums});
}

void Multiplier::gated(const op::GatedWeights& weights, const RowBlocks& blocks, const GatedOperands& operands,
                       const int* sources, const Operands& hidden) const {
  for_tasks(weights.gate, kTaskColumns, blocks, [&](const Task& task, float* gate) {
    float* up = gate + kTaskSums;
    multiply(weights.gate, task, operands.gate(), sources, gate);
    multiply(weights.up, task, operands.up(), sources, up);
    for (int i = 0; i < task.block.count; ++i) {
      machine_.add_bias(std::span(gate + i * task.stride(), task.columns), weights.gate_bias, task.first_column);
      machine_.add_bias(std::span(up + i * task.stride(), task.columns), weights.up_bias, task.first_column);
    }
    machine_.kernels.swiglu(std::span(gate, task.block.count * task.stride()), up);
    for (int i = 0; i < task.block.count; ++i) {
      hidden.set(task.block.first + i, std::span(gate + i * task.stride(), task.columns), task.first_column);
    }
  });
}

}  // namespace minke::cpu
