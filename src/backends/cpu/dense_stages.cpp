// The ops that take every row through the same matrices.

#include <algorithm>

#include "backends/cpu/products.h"
#include "backends/cpu/sampler.h"
#include "backends/cpu/stages.h"

namespace minke::cpu {
namespace {

auto write_biased(const Machine& machine, const Value& value, std::optional<WeightId> bias) {
  return [&machine, &value, bias](int row, int column, std::span<const float> sums) {
    const std::span<float> out = machine.at(value, row).subspan(column, sums.size());
    std::ranges::copy(sums, out.begin());
    machine.add_bias(out, bias, column);
  };
}

}  // namespace

Stage make_stage(const op::Linear& op, const Machine& machine, Carver& scratch) {
  const Operands operands(machine, scratch, op.weight, machine.limits.tokens);
  const Multiplier multiplier(machine, scratch);
  return [&, operands, multiplier, blocks = RowBlocks(scratch, machine.limits.tokens, 1)] mutable {
    const int rows = machine.row_count(op.in);
    operands.set_all(op.in, 0, rows);
    blocks.clear();
    blocks.add(0, 0, rows);
    multiplier.linear(op.weight, blocks, operands, write_biased(machine, op.out, op.bias));
  };
}

Stage make_stage(const op::Mlp& op, const Machine& machine, Carver& scratch) {
  const GatedOperands operands(machine, scratch, op.weights, machine.limits.tokens);
  const Operands hidden(machine, scratch, op.weights.down, machine.limits.tokens);
  const Multiplier multiplier(machine, scratch);
  return [&, operands, hidden, multiplier, blocks = RowBlocks(scratch, machine.limits.tokens, 1)] mutable {
    const int rows = machine.row_count(op.in);
    operands.set_all(op.in, rows);
    blocks.clear();
    blocks.add(0, 0, rows);
    multiplier.gated(op.weights, blocks, operands, nullptr, hidden);
    multiplier.linear(op.weights.down, blocks, hidden, write_biased(machine, op.out, op.weights.down_bias));
  };
}

// Logits are wide and a scored prompt has many rows of them, so rows go in rounds.
Stage make_stage(const op::Sample& op, const Machine& machine, Carver& scratch) {
  const int round_rows = std::min(machine.limits.tokens, 64);
  const size_t vocabulary = machine.program.weights[op.head].rows;
  const Operands operands(machine, scratch, op.head, round_rows);
  const Multiplier multiplier(machine, scratch);
  auto* logits = scratch.take<float>(round_rows * vocabulary);
  const auto work = scratch.take_per_thread<float>(machine.threads, sampler_floats(vocabulary));
  return [=, &op, &machine, blocks = RowBlocks(scratch, round_rows, 1)] mutable {
    for (int first = 0; first < machine.row_count(op.in); first += round_rows) {
      const int rows = std::min(round_rows, machine.row_count(op.in) - first);
      operands.set_all(op.in, first, rows);
      blocks.clear();
      blocks.add(0, 0, rows);
      multiplier.linear(op.head, blocks, operands, [&](int row, int column, std::span<const float> sums) {
        std::ranges::copy(sums, logits + row * vocabulary + column);
      });
      machine.parallel(rows, [&](int row, int thread) {
        sample(machine.kernels, {logits + row * vocabulary, vocabulary}, machine.rows(op.in)[first + row].position,
               work[thread], machine.step().outputs[first + row]);
      });
    }
  };
}

}  // namespace minke::cpu
