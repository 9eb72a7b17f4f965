#pragma once

#include "base/activity.h"
#include "program/program.h"

namespace minke {

// Calls run(index) for each op in turn, and shows the process's activity which one it is.
void walk_ops(const Program& program, auto run) {
  for (size_t index = 0; index < program.ops.size(); ++index) {
    const RunningOp running(std::visit([](const auto& op) { return op.kName; }, program.ops[index]), index);
    run(index);
  }
}

}  // namespace minke
