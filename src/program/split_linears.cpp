#include "program/split_linears.h"

#include <utility>

namespace minke {
namespace {

// Moves the last part of a weight to a new one.
WeightId detach_last_part(Program& program, WeightId id) {
  Weight& whole = program.weights[id];
  const WeightPart part = whole.matrices.front().back();
  whole.matrices.front().pop_back();
  whole.rows -= part.rows;
  program.weights.push_back({.kind = whole.kind, .rows = part.rows, .columns = whole.columns, .matrices = {{part}}});
  return static_cast<WeightId>(program.weights.size() - 1);
}

}  // namespace

void split_linears(Program& program, const std::function<bool(const Weight&)>& is_mixed) {
  std::vector<Op> ops;
  const size_t first_draft_op = program.ops.size() - program.draft_ops;
  for (size_t index = 0; index < program.ops.size(); ++index) {
    auto* linear = std::get_if<op::Linear>(&program.ops[index]);
    while (linear != nullptr && is_mixed(program.weights[linear->weight])) {
      op::Linear last{.in = linear->in, .weight = detach_last_part(program, linear->weight)};
      if (linear->bias) last.bias = detach_last_part(program, *linear->bias);
      const int kept = program.weights[linear->weight].rows;
      last.out = linear->out.columns(kept, linear->out.width - kept);
      linear->out.width = kept;
      ops.emplace_back(last);
      if (index >= first_draft_op) ++program.draft_ops;
    }
    ops.push_back(std::move(program.ops[index]));
  }
  program.ops = std::move(ops);
}

}  // namespace minke
