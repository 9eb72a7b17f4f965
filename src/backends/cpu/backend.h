#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "base/numa.h"
#include "program/backend.h"

namespace minke {

struct CpuOptions {
  int threads = 1;           // the one that waits for a step is among them
  std::string isa = "auto";  // or the name of one of `sets`
  int teams = 0;             // of threads, each with its own share of the weights; 0 is one per node
  std::vector<NumaNode> nodes;
  // A row's results are bit-identical however its sequence is cut into steps, whatever else is in them, and however
  // many threads run them.
  bool deterministic = false;
  std::span<const cpu::Isa> sets = cpu::instruction_sets();
};

// The instruction sets that this CPU can run, best first.
std::vector<std::string_view> usable_cpu_isas(std::span<const cpu::Isa> sets = cpu::instruction_sets());

// Throws an InputError if this CPU lacks the instruction set.
std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options);

}  // namespace minke
