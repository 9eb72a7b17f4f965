#pragma once

#include <functional>

#include "backends/cpu/machine.h"

namespace minke::cpu {

// An op, bound to its memory. It runs on the machine's current step, and allocates nothing.
using Stage = std::function<void()>;

// A stage that calls body(row, thread) for each row of `value`.
Stage for_each_row(const Machine& machine, const Value& value, auto body) {
  return [&machine, value, body] { machine.parallel_rows(machine.row_count(value), value.width, body); };
}

// Every stage carves from the start of the same scratch, so nothing there outlives a run. While a program is being
// measured there is no memory, so making a stage must not touch any.
Stage make_stage(const op::Embed& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::ReadHidden& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::WriteHidden& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::Angles& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::SelectRows& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::AddNorm& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::Linear& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::Mlp& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::Route& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::Experts& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::StoreKeysValues& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::Attention& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::StoreLatent& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::StoreIndexKey& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::ChooseKeys& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::LatentAttention& op, const Machine& machine, Carver& scratch);
Stage make_stage(const op::Sample& op, const Machine& machine, Carver& scratch);

}  // namespace minke::cpu
