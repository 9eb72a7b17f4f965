#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "program/cache.h"
#include "program/ops.h"
#include "program/step.h"
#include "weights/weight.h"

namespace minke {

// The only thing about a buffer that varies from step to step: a row per token, or a row per output.
enum class Rows { Tokens, Outputs };

struct Buffer {
  Rows rows = Rows::Tokens;
  int width = 0;
};

// A model's forward pass, as a list that never changes. A draft's pass may follow it. The two run in different steps,
// and share weights, scratch and page ids.
struct Program {
  std::vector<Op> ops;
  size_t draft_ops = 0;  // how many of the last ops are the draft's
  int hidden_width = 0;  // of the states that the main pass hands to the draft, if it does
  std::vector<Buffer> buffers;
  std::vector<Weight> weights;
  std::vector<Cache> caches;
  CacheType cache_type = CacheType::F32;
  int vocabulary = 0;
  // Tensors whose names contain one of these may be in the checkpoint without being used.
  std::vector<std::string> spare_tensors;

  std::span<const Op> ops_of(Pass pass) const {
    return pass == Pass::Main ? std::span(ops).first(ops.size() - draft_ops) : std::span(ops).last(draft_ops);
  }
};

// Calls `visit` on each value that the op reads or writes.
void visit_values(Op& op, const std::function<void(Value&)>& visit);

}  // namespace minke
