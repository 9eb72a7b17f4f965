#pragma once

#include "base/activity.h"
#include "program/program.h"

namespace minke {

// Calls run(index) for each op of the pass in turn, and shows the process's activity which one it is.
void walk_ops(const Program& program, Pass pass, auto run) {
  for (const Op& op : program.ops_of(pass)) {
    const size_t index = &op - program.ops.data();
    const RunningOp running(std::visit([](const auto& typed) { return typed.kName; }, op), index);
    run(index);
  }
}

}  // namespace minke
