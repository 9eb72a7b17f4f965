// The ops that treat each row by itself.

#include <algorithm>
#include <cmath>

#include "backends/cpu/stages.h"

namespace minke::cpu {

Stage make_stage(const op::Embed& op, const Machine& machine, Carver& scratch) {
  const size_t padded = PackedShape::of(machine.program.weights[op.table]).padded_columns();
  const auto unpacked = scratch.take_per_thread<float>(machine.threads, padded);
  return for_each_row(machine, op.out, [&, unpacked, padded](int row, int thread) {
    const TokenId token = machine.rows(op.out)[row].token();
    unpack_row(machine.weights.slice(op.table, 0, token), token % WeightStore::kSliceRows, {unpacked[thread], padded});
    std::copy_n(unpacked[thread], op.out.width, machine.at(op.out, row).begin());
  });
}

Stage make_stage(const op::ReadHidden& op, const Machine& machine, Carver&) {
  return for_each_row(machine, op.out, [&](size_t row, int) {
    std::copy_n(&machine.step().hidden_in[row * op.out.width], op.out.width, machine.at(op.out, row).begin());
  });
}

Stage make_stage(const op::WriteHidden& op, const Machine& machine, Carver&) {
  return for_each_row(machine, op.in, [&](size_t row, int) {
    std::ranges::copy(machine.at(op.in, row), &machine.step().hidden_out[row * op.in.width]);
  });
}

Stage make_stage(const op::Angles& op, const Machine& machine, Carver&) {
  return for_each_row(machine, op.out, [&](int row, int) {
    const auto position = static_cast<float>(machine.rows(op.out)[row].position);
    const std::span<float> out = machine.at(op.out, row);
    const size_t pairs = op.frequencies.size();
    for (size_t i = 0; i < pairs; ++i) {
      const float angle = position * op.frequencies[i];
      out[i] = op.magnitude * std::cos(angle);
      out[pairs + i] = op.magnitude * std::sin(angle);
    }
  });
}

Stage make_stage(const op::SelectRows& op, const Machine& machine, Carver&) {
  return for_each_row(machine, op.out, [&](int row, int) {
    std::ranges::copy(machine.at(op.in, machine.rows(op.out)[row].token_row), machine.at(op.out, row).begin());
  });
}

Stage make_stage(const op::AddNorm& op, const Machine& machine, Carver&) {
  return for_each_row(machine, op.out, [&](int row, int) {
    const std::span<float> stream = machine.at(op.stream, row);
    if (op.addend) machine.kernels.blend(stream, 1, machine.at(*op.addend, row).data(), 1);
    machine.normalise(op.norm, stream, machine.at(op.out, row).data());
  });
}

}  // namespace minke::cpu
